"""The IR's text holds all that the passes know, and no text crashes its reader."""

import random
import re

import pytest

from harness.ir import dumps, iropt, passes, read_ir_cases
from harness.tools import run_tool
from harness.tree import SOURCE
from random_kernels.case import Launch
from random_kernels.statements import generate

HERE = SOURCE / "tests/passes"
LIBRARY = {
    "matmul": "kernels.matmul a=float16[:,:] b=float16[:,:] c=float16[:,:]",
    "unaligned_matmul": "kernels.matmul a=float16[:,:]:any b=float16[:,:]:any c=float32[:,:]:any",
    "attention": "kernels.attention q=float16[2,4,1024,128] k=q v=q out=float16[2,4,1024,128] causal=True",
}
EXAMPLES = ["histogram", "mixture_of_experts", "paged_attention", "quantized_matmul", "stream_compaction"]


def renumbered(text):
    numbers = {}
    return re.sub(r"%\w+", lambda name: numbers.setdefault(name[0], f"%{len(numbers)}"), text)


def check_dumps(output, target):
    steps = dumps(output)
    names = [name for name, _ in steps]
    # The compiler leaves the optional passes out where shared memory is short.
    order = [name for name, kind in passes().items() if kind != "shared" and (kind != "optional" or name in names)]
    first_lowering = next(name for name in order if passes()[name] == "lowering")
    lowered = next(i for i, name in enumerate(names) if passes().get(name) in ("lowering", "optional"))
    for i, (name, text) in enumerate(steps):
        result = iropt(text, target)
        assert (result.err, result.out) == ("", text), f"after {name}"
        if i == lowered - 1:
            rest = order[order.index(first_lowering) :]
        elif name in order and name != "simplify" and "split_large_tiles" not in names[i:]:
            rest = order[order.index(name) + 1 :]
        else:
            continue
        result = iropt(text, target, *["choose_warps"] * (" warps=" not in text), *rest, "verify")
        assert not result.err, f"from {name} on"
        assert renumbered(result.out) == renumbered(steps[-1][1]), f"from {name} on"


def check_compile(target, *arguments):
    result = run_tool(SOURCE / "examples", "tilec", *arguments, "--target", target, "--emit", "passes")
    assert not result.status, result.err
    check_dumps(result.out, target)


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("kernel", LIBRARY)
def test_the_librarys_dumps_can_be_resumed(kernel, target):
    check_compile(target, *LIBRARY[kernel].split())


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("example", EXAMPLES)
def test_the_examples_dumps_can_be_resumed(example, target):
    text = (SOURCE / f"examples/{example}.tile").read_text().replace("\\\n", "")
    check_compile(target, *re.search(r"tilerun (.*)", text)[1].split())


@pytest.mark.devices("emu")
@pytest.mark.parametrize("seed", range(8))
def test_random_kernels_dumps_can_be_resumed(device, seed):
    case = generate(seed)
    scalars = [scalar.data.item() for scalar in case.scalars.values()]
    launch = Launch(case.source(False), case.arrays, case.encoded[0], scalars, case.grid)
    check_dumps(device.load(launch.source)["random"].emit("passes", *launch.arguments()[1]), device.target)


def test_damaged_text_is_read_or_refused():
    texts = [case.text for path in sorted(HERE.glob("*.ir")) for case in read_ir_cases(path)]
    words = sorted({word for text in texts for word in re.findall(r"%?[\w.]+=?|\S", text)} | {"-1", "9" * 30, "\n"})
    chance, refused = random.Random(0), 0
    for _ in range(400):
        parts = re.split(r"(%?[\w.]+=?|\S)", chance.choice(texts))
        at = chance.randrange(1, len(parts), 2)
        parts[at] = chance.choice(["", chance.choice(words), chance.choice(parts[1::2])])
        text = "".join(parts[: at + 1] if chance.random() < 0.1 else parts)
        result = iropt(text, "sm_90a")
        assert result.status in (0, 1), text
        # The reader names a line, and ir_verify quotes the op.
        assert not result.status or re.match(r"line \d+: expected |[^:]+: .", result.err), text
        refused += result.status
    assert refused > 200


def test_an_unknown_pass_is_refused():
    assert "there is no pass" in iropt("kernel k {\n}\n", "sm_80", "fold").err


def test_every_pass_has_a_case_where_it_acts_and_one_where_it_must_not():
    for name in passes():
        assert (HERE / f"{name}.ir").exists(), f"write tests/passes/{name}.ir"
        cases = [case for case in read_ir_cases(HERE / f"{name}.ir") if case.arguments[-1] == name]
        kinds = {kind for case in cases for kind, _ in case.checks}
        assert "check" in kinds and kinds & {"unchanged", "not"}, name


def test_iropt_has_every_shared_pass():
    headers = "".join((SOURCE / f"compiler/opt/{name}.h").read_text() for name in ("opt", "passes"))
    declared = set(re.findall(r"^bool opt_(\w+)\(struct ir_kernel \*", headers, re.MULTILINE))
    assert len(declared) > 5 and declared <= set(passes())
