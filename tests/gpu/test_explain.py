"""What --explain says is true of the PTX, and its advice works."""

import re

import pytest

from harness.ptxas import find_ptxas
from harness.tools import run_tool

SOURCE = """\
def operands(a, b, k, N):
    return load(a, (bid(0), k), (128, 64)), load(b, (k, 0), (64, N))

def squared(x):
    return x * x  # squared

kernel product(a, b, c, N: Constant[int] = 128):
    acc = zeros((128, N), c.dtype)
    for k in range(num_tiles(a, 1, (128, 64))):
        x, y = operands(a, b, k, N)  # call
        acc = mma(x, y, acc)  # sum
    store(c, (bid(0), 0), acc)

kernel folded(a, b, c):
    top = zeros((128, 128), float32)
    for k in range(num_tiles(a, 1, (128, 64))):
        x, y = operands(a, b, k, 128)
        s = mma(x, y, zeros((128, 128), float32))  # alone
        top = maximum(top, s)  # needs it
    store(c, (bid(0), 0), top)

kernel chained(a, b, c):
    acc = zeros((128, 64), float32)
    for k in range(num_tiles(a, 1, (128, 64))):
        x, y = operands(a, b, k, 64)
        p = exp2(mma(x, y, zeros((128, 64), float32))).astype(float16)
        acc = mma(p, load(b, (k, 1), (64, 64)), acc)  # late
    store(c, (bid(0), 0), acc)

kernel crowded(a, b, c):
    u, v = zeros((128, 256), float32), zeros((128, 256), float32)
    for k in range(num_tiles(a, 1, (128, 64))):
        x, y = operands(a, b, k, 256)
        u = mma(x, y, u)  # first
        v = mma(squared(x), y, v)  # second
    store(c, (bid(0), 0), u - v - max(u))

kernel copy(x, y, N: Constant[int]):
    store(y, bid(0), load(x, bid(0), N).astype(y.dtype))

kernel viewed(x, y):
    store(y, bid(0), x.tiled_view((64,)).load(bid(0)))  # library
"""
MATRICES = "a=float16[:,:] b=float16[:,:] c=float32[:,:]"
TARGETS = ["sm_80", "sm_86", "sm_90", "sm_90a", "sm_100", "sm_120"]


def line_of(comment):
    return next(i for i, line in enumerate(SOURCE.splitlines(), 1) if line.endswith(f"# {comment}"))


def said_of(words, comment):
    return re.findall(rf"^k\.tile:{line_of(comment)}: (.*)", words, re.MULTILINE)


@pytest.fixture
def explain(tmp_path):
    """Gives the explanation and the PTX."""
    (tmp_path / "k.tile").write_text(SOURCE)

    def run(arguments, target="sm_90a"):
        command = ["tilec", "k.tile", *arguments.split(), "--target", target]
        words, ptx = run_tool(tmp_path, *command, "--explain"), run_tool(tmp_path, *command)
        if "no code generator" in ptx.err:
            pytest.skip(f"this LLVM is too old for {target}")
        assert not words.status and not ptx.status, words.err
        return words.out, ptx.out

    return run


def check_resources(words, ptx):
    warps, producers, limit = re.search(r"(\d+) warps?( and 4 producer)?.* (\d+) registers a thread", words).groups()
    threads = int(re.search(r"\.(?:maxntid|reqntid) (\d+)", ptx)[1])
    assert threads == 32 * (int(warps) + 4 * bool(producers))
    blocks = re.search(r"\.minnctapersm (\d+)", ptx)
    at_launch = min(255, 65536 // (threads * (int(blocks[1]) if blocks else 1)) // 8 * 8)
    raised = re.search(r"setmaxnreg\.inc\S* (\d+)", ptx)
    assert int(limit) == (int(raised[1]) if raised else at_launch)
    assert bool(raised) == ("that the producer gives up" in words)
    if find_ptxas():
        assert int(re.search(r"ptxas: Used (\d+) registers", words)[1]) <= at_launch


@pytest.mark.parametrize("target", TARGETS)
def test_instructions_and_registers_are_those_of_the_ptx(explain, target):
    words, ptx = explain(f"product {MATRICES}", target)
    check_resources(words, ptx)
    has_tma = target not in ("sm_80", "sm_86")
    assert ("from a: TMA" in words) == bool(re.search(r"cp\.async\.bulk\.tensor\.2d\.shared", ptx)) == has_tma
    assert ("to c: TMA" in words) == ("cp.async.bulk.tensor.2d.global" in ptx) == has_tma
    assert ("from a: cp.async" in words) == ("cp.async.cg" in ptx) == ("needs sm_90" in words) != has_tma
    unit, shape = re.search(r": (wgmma|mma\.sync) (m\d+n\d+k\d+)", words).groups()
    assert set(re.findall(r"\b(wgmma|mma\.sync)\S*\.(m\d+n\d+k\d+)", ptx)) == {(unit, shape)}
    assert ("overlapped with the next step's" in words) == bool(re.search(r"wgmma\.wait_group\S*\s+1", ptx))


@pytest.mark.parametrize(("dtype", "target"), [("float64", "sm_80"), ("float64", "sm_90a"), ("float32", "sm_80")])
def test_wide_floats_get_the_instruction_that_is_named(explain, dtype, target):
    words, ptx = explain(f"product a={dtype}[:,:] b={dtype}[:,:] c={dtype}[:,:] N=16", target)
    assert set(re.findall(r"mma\.sync (m\w+)", words)) == set(re.findall(r"mma\.sync\S*\.(m\d+n\d+k\d+)", ptx))
    assert ("multiply-add, since tensor cores do not take float32" in words) == ("mma" not in ptx)


@pytest.mark.parametrize("hints", ["", "num_warps=32", "occupancy=4"])
def test_the_register_limit_follows_the_hints(explain, hints):
    check_resources(*explain(f"copy x=float32[:] y=float32[:] N=8192 {hints}"))


def test_an_mma_that_overlaps_nothing_names_the_line_that_needs_it(explain):
    words, ptx = explain(f"folded {MATRICES}")
    (said,) = said_of(words, "alone")
    assert re.search(rf"not overlapped( otherwise)?: its result is needed at line {line_of('needs it')}$", said)
    assert set(re.findall(r"wgmma\.wait_group\S*\s+(\d+)", ptx)) == {"0"}
    assert ("ping-pong" in said) == ("bar.arrive" in ptx or "barrier.arrive" in ptx)


def test_too_few_stages_are_named_as_the_reason(explain):
    words, ptx = explain(f"product {MATRICES} num_stages=2")
    assert said_of(words, "sum")[0].endswith("the ring has too few stages; use smaller tiles")
    assert "2 stages" in words and set(re.findall(r"wgmma\.wait_group\S*\s+(\d+)", ptx)) == {"0"}


def test_a_step_outside_the_loop_is_told_from_the_loop(explain):
    words, ptx = explain(f"chained {MATRICES}")
    within, last = (said for said in said_of(words, "late") if said.startswith("mma"))
    assert "overlapped with element-wise work" in within and "step)" not in within
    assert "not overlapped" in last and last.endswith("(in the loop's last step)")
    assert re.search(r"wait_group\S*\s+1;(?:(?!wait_group)[\s\S])*\bex2", ptx)


def test_a_def_is_named_with_its_call(explain):
    words, _ = explain(f"product {MATRICES}")
    assert f"k.tile:2 (called from k.tile:{line_of('call')}): load of float16[128,64] from a" in words


def test_a_library_def_is_named_by_its_call_alone(explain):
    words, _ = explain("viewed x=float32[:] y=float32[:]")
    assert any(said.startswith("load of") for said in said_of(words, "library")) and "stdlib" not in words


@pytest.mark.parametrize(
    ("arguments", "advice", "remedy"),
    [
        ("x=float32[:] y=float32[:] N=32", "use a larger tile", "N=128"),
        ("x=float32[:] y=float32[:] N=256 num_warps=8", "use a larger tile or fewer warps", "num_warps=2"),
    ],
)
def test_advice_on_narrow_accesses_works(explain, arguments, advice, remedy):
    words, ptx = explain(f"copy {arguments}")
    assert f"from x: 4-byte accesses; not wider: a thread has no more elements; {advice}\n" in words
    assert not re.search(r"ld\.global\S*\.v[24]", ptx)
    words, ptx = explain("copy " + re.sub(remedy.split("=")[0] + r"=\d+", remedy, arguments))
    assert "from x: 16-byte accesses\n" in words and re.search(r"ld\.global\S*\.(v4\.\w32|v2\.\w64)", ptx)


def test_a_large_tile_is_not_told_to_grow(explain):
    words, _ = explain("copy x=int8[:] y=float64[:] N=8192")
    assert "not wider: it shares its layout" in words and "larger tile" not in words


def test_a_spill_leads_to_the_line_and_its_tiles(explain):
    words, _ = explain(f"crowded {MATRICES}")
    peak = re.search(r"tiles take the most registers, about (\d+), at (.*?): (.*); that may spill", words)
    # 256 threads hold two accumulators of 128 * 256 floats.
    assert int(peak[1]) >= 256 and f"k.tile:{line_of('second')}" in peak[2]
    assert all(f"float32[128,256] of line {line_of(name)}" in peak[3] for name in ("first", "second"))
    assert f"of k.tile:{line_of('squared')} (called from k.tile:{line_of('second')})" in peak[3]
    if find_ptxas():
        assert re.search(r"[1-9]\d* bytes spill stores.*\nit spills: look first at the line where tiles take", words)


def test_nothing_is_said_of_spills_where_tiles_fit(explain):
    words, _ = explain(f"product {MATRICES}")
    assert "may spill" not in words and "it spills" not in words
