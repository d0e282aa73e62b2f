"""tilerun's options, and what both tools do about usage and failed writes."""

import os
import re
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest


def test_shows_what_was_written_and_abridges_it(run):
    assert run("scale x=int32[3]:1,2,3 out=int32[3]").out == "out = [2, 4, 6]\n"
    assert run("scale x=int32[999]:arange out=int32[999]").out == "out = [0, 2, 4, ..., 1992, 1994, 1996]\n"
    assert run("scale x=int32[999]:arange out=int32[999] --print out").out == f"out = {list(range(0, 1998, 2))}\n"


def test_grid_repeat_and_defines(run):
    assert run("bump x=int32[3]").out == "x = [1, 0, 0]\n"
    assert run("--grid=2 bump --repeat 3 x=int32[3] by=2").out == "x = [6, 6, 0]\n"
    assert run("bump x=int32[3] --grid 3,0").out == "x = [0, 0, 0]\n"
    assert run("scale x=int32[1]:3 out=x -D SCALE=5 --print x").out == "x = [15]\n"


def test_an_input_file_is_never_changed(run):
    np.save("x.npy", np.zeros(1, np.int32))
    assert run("bump x=x.npy").out == "x = [1]\n"
    assert np.load("x.npy") == [0]


def test_stats_count_each_launch(tilerun, tmp_path):
    def stats():
        arguments = ["k.tile", "bump", "x=int32[1]", "--stats", "--repeat", 3]
        return tilerun(*arguments, env={"TILE_CACHE_DIR": str(tmp_path / "cache")}).err

    assert stats().startswith("compiled=1 disk_hits=0 memory_hits=2 ")
    assert stats().startswith("compiled=0 disk_hits=1 memory_hits=2 ")


def test_compare_finds_where_devices_differ(run):
    run("scale x=float32[9]:randn out=float32[9] --compare emu --target sm_80")
    source = "kernel k(x, n: Constant = 0):\n    store(x, 1, full(1, ByTarget(sm_80=7, default=3), int32))\n"
    Path("k.tile").write_text(source)
    err = run("x=int32[2] --compare emu --target sm_80", status=1).err
    assert "1 of 2 elements differ from the result on emu; the worst is x[1] = 3, not 7" in err
    run("x=int32[2] --compare emu --target sm_80 --atol 4")


def test_compare_names_the_device_that_failed(run):
    Path("k.tile").write_text("kernel k(x):\n    assert load(x, 0, ()) != ByTarget(sm_80=0, default=3)\n")
    assert "in the run on emu" in run("x=int32[1] --compare emu --target sm_80", status=1).err


def test_a_difference_that_only_the_dtypes_explain_names_them(run):
    Path("k.tile").write_text("kernel k(x): pass\n")
    assert "0.1, not 0.1 (float32 against float64)" in run("x=float32[1]:0.1 --expect x=float64[1]:0.1", status=1).err


def test_bench_figures_agree_with_each_other(run):
    out = run("scale x=float32[4096] out=float32[4096] N=64 --bench --flops 'x.shape[0] * N + out.size'").out
    factors = {"n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
    figures = re.findall(r"([\d.]+) ([numkMGT]?)(?:s|B/s|FLOP/s)\b", out)
    median, fastest, slowest, bytes_rate, flops_rate = (float(value) * factors[prefix] for value, prefix in figures)
    assert fastest <= median <= slowest
    assert bytes_rate * median == pytest.approx(2 * 4 * 4096, rel=0.01)
    assert flops_rate * median == pytest.approx(65 * 4096, rel=0.01)


def test_tune_prints_the_table_and_has_the_effect_of_one_launch(run):
    Path("k.tile").write_text(
        "@tune(N=(2, 8))\n@grid(cdiv(x.shape[0], N))\n"
        "kernel k(x, N: Constant[int] = 4):\n    store(x, bid(0), load(x, bid(0), N) + 1)\n"
    )
    result = run("x=int32[9] --tune --expect x=int32[9]:1")
    assert "N=2" in result.out and "N=8" in result.out and "tuning:" in result.err


def test_a_source_error_starts_with_its_place(run):
    Path("k.tile").write_text("kernel k(x):\n    store(x, 0, nothing)\n")
    assert run("x=int32[1]", status=1).err.startswith("k.tile:2:17: error: ")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--frobnicate", 2, "unknown or ambiguous option --frobnicate"),
        ("-z", 2, "-z"),
        ("--grid", 2, "--grid needs a value"),
        ("--bench=1", 2, "--bench takes no value"),
        ("--grid 1,2,3,4", 2, "one to three"),
        ("--grid -1", 2, "0 or more"),
        ("--repeat 0", 2, "1 or more"),
        ("--rtol nan", 2, "--rtol"),
        ("--save x", 2, "NAME=FILE.npy"),
        ("-D N", 2, "NAME=VALUE"),
        ("--device abacus", 2, "abacus"),
        ("keep stray", 2, "NAME=VALUE, not 'stray'"),
        ("x=1", 1, "keep"),
        ("kep x=1", 1, "kep"),
        ("keep", 1, "x"),
        ("keep x=1 x=2", 1, "given twice"),
        ("keep x=1 y=2", 1, "y"),
        ("keep x=1 --print y", 1, "--print y: no argument"),
        ("keep x=int8[1] --print x:float32", 1, "cannot be converted"),
        ("keep x=1 --save x=x.npy", 1, "not an array"),
        ("keep x=int8[1] --save x=k.tile", 1, "it is the source file"),
        ("keep x=int8[1] --save x=no/x.npy", 1, "cannot write no/x.npy"),
        ("keep x=int8[1] --save x=/dev/full", 1, "No space left"),
    ],
)
def test_mistakes(run, arguments, status, message):
    result = run(arguments, status)
    assert message in result.err and result.out == ""


@pytest.mark.parametrize("name", ["tilerun", "tilec"])
def test_help_version_and_manual(request, tree, name):
    tool = request.getfixturevalue(name)
    assert re.fullmatch(rf"{name} \d+\.\d+\.\d+\n", tool("--version").out)
    assert tool().status == 2
    assert tool("missing.tile").status == 1
    usage = tool("--help")
    assert (usage.status, usage.err) == (0, "")
    options = re.findall(r"--([a-z][a-z-]+)", usage.out)
    assert len(options) > 10
    manual, guide = (tree.source / f"man/{name}.1").read_text(), (tree.source / "docs/tools.md").read_text()
    assert [option for option in options if f" -{option}" not in manual or f"--{option}" not in guide] == []


@pytest.mark.parametrize("command", ["tilerun x=int32[99999] --save x=old", "tilec x=int32[:] --emit llvm -o old"])
def test_a_failed_write_leaves_the_old_file_whole(tree, command):
    name, *arguments = command.split()
    Path("old").write_text("precious")
    done = subprocess.run(
        [tree.bin / name, "k.tile", "bump", *arguments],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "cannot write old: File too large" in done.stderr
    assert Path("old").read_text() == "precious"
    assert sorted(os.listdir()) == ["k.tile", "old"]


def test_saving_keeps_links_and_modes(run):
    Path("real.npy").touch(0o600)
    Path("link.npy").symlink_to("real.npy")
    run("keep x=int8[1]:5 --save x=link.npy")
    assert Path("link.npy").is_symlink() and np.load("real.npy") == [5]
    assert Path("real.npy").stat().st_mode & 0o777 == 0o600


def test_output_that_cannot_be_written_is_an_error_and_not_a_signal(tree):
    def print_to(file):
        command = [tree.bin / "tilerun", "k.tile", "keep", "x=int8[99999]", "--print", "x"]
        done = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True)
        os.close(file)
        return done.returncode, done.stderr

    reader, writer = os.pipe()
    os.close(reader)
    assert print_to(writer) == (1, "")
    full = "tilerun: error: cannot write to standard output: No space left on device\n"
    assert print_to(os.open("/dev/full", os.O_WRONLY)) == (1, full)


def test_a_block_whose_message_fails_is_counted_once(run):
    Path("k.tile").write_text('kernel k(n):\n    assert n < 5, f"{10 // (n - 5)}"\n')
    assert run("n=5 --checked", status=1).err.endswith("integer division of 10 by zero, in block (0, 0, 0)\n")
