"""No output replaces an input or another output, and no option overrides an earlier one."""

import os
from pathlib import Path

import numpy as np
import pytest

BUNDLE = "--target cpu --emit bundle"


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.fixture
def tool(tilec, tilerun):
    for name in ("l.txt", "l.h", "l.d"):
        Path(name).write_text("keep x=1\n")
    np.save("a.npy", np.arange(3, dtype=np.int32))
    os.symlink("l.txt", "soft")
    os.link("l.txt", "hard")
    os.symlink("a.npy", "link.npy")
    os.symlink("new.npy", "dangling.npy")
    os.symlink("pair.c", "pair.h")
    os.symlink(".", "here")

    def tool(line):
        name, *words = line.split()
        return {"tilec": tilec, "tilerun": tilerun}[name]("k.tile", *words)

    return tool


@pytest.mark.parametrize(
    ("line", "victim"),
    [
        (f"tilec {BUNDLE} --instances l.txt -o l.txt", "input file l.txt"),
        (f"tilec {BUNDLE} --instances l.h --instances l.txt -o here/l.txt", "input file l.txt"),
        (f"tilec {BUNDLE} --instances l.txt -o soft", "input file l.txt"),
        (f"tilec {BUNDLE} --instances soft -o hard", "input file soft"),
        (f"tilec {BUNDLE} --instances l.d -o l.tileb -MD", "input file l.d"),
        ("tilec --target cpu --emit c --instances l.h -o l.c", "input file l.h"),
        ("tilec --target cpu --emit c keep x=1 -o pair.c", "output file pair.c"),
        ("tilec --target cpu keep x=a.npy -o link.npy", "input file a.npy"),
        ("tilerun keep_two x=a.npy y=int8[1] --save y=a.npy", "input file a.npy"),
        ("tilerun keep_two x=a.npy y=a.npy --save y=a.npy", "input file a.npy"),
        ("tilerun keep x=a.npy --save x[1:]=a.npy", "input file a.npy"),
        ("tilerun keep x=a.npy[1:] --save x=link.npy", "input file a.npy"),
        ("tilerun keep x=[a.npy] --save x[0]=a.npy", "input file a.npy"),
        ("tilerun keep x=int32[3] --save x=a.npy --expect x=a.npy", "input file a.npy"),
        ("tilerun keep_two x=int8[1] y=int8[2] --save x=new.npy --save y=here/dangling.npy", "output file new.npy"),
        ("tilerun keep_two x=int8[1] y=int8[2] --save x=a.npy --save y=link.npy", "output file a.npy"),
    ],
)
def test_an_output_replaces_nothing_else_of_the_run(tool, line, victim):
    before = contents()
    result = tool(line)
    assert result.status == 1 and f"it is the {victim}" in result.err
    assert contents() == before


def test_an_array_may_go_back_to_its_own_file(run):
    np.save("a.npy", np.arange(3, dtype=np.int32))
    run("bump x=a.npy --save x=a.npy --save x=/dev/null --save x=/dev/null --compare cpu")
    assert np.load("a.npy").tolist() == [1, 1, 2]


@pytest.mark.parametrize(
    "line",
    [
        "tilec --target cpu --target sm_80",
        "tilec --emit ir --em=llvm",
        "tilec -o a -o b",
        "tilec --function f --function g",
        "tilec -D SCALE=1 -D SIZES=1 -DSCALE=2",
        "tilerun --device cpu --device emu",
        "tilerun --compare cpu --compare emu",
        "tilerun --grid 1 --grid 2",
        "tilerun --repeat 1 --repeat 2",
        "tilerun --seed 1 --seed 2",
        "tilerun --rtol 1 --rtol 2",
        "tilerun --atol 1 --atol 2",
        "tilerun --flops 1 --flops 2",
    ],
)
def test_an_option_has_one_value(tool, line):
    result = tool(f"{line} keep x=1")
    assert result.status == 2 and "is given twice, as" in result.err


def test_repeats_that_lose_nothing(tool):
    assert tool(f"tilec {BUNDLE} {BUNDLE} -g -g -I . -I here -D SCALE=1 -D SIZES=2 keep x=1 -o b").status == 0
