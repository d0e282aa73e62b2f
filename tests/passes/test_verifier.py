"""Takes the synchronization out of real kernels, one op at a time. The verifier must notice each."""

import functools
import re

import pytest

from harness.ir import dumps, iropt
from harness.tools import run_tool
from harness.tree import SOURCE

MATRICES = "a=float16[:,:] b=float16[:,:] c=float16[:,:]"
HEADS = "q=float16[2,4,1024,128] k=q v=q out=float16[2,4,1024,128]"
KERNELS = {  # target, arguments, and what the kernel is here for
    "tma": ("sm_90a", f"kernels.matmul {MATRICES}", "deferred"),
    "cp.async": ("sm_80", f"kernels.matmul {MATRICES}", "ring_drain"),
    "tma_for_threads": ("sm_90", f"kernels.matmul {MATRICES}", "thread_reads"),
    "multicast": ("sm_90a", f"kernels.matmul {MATRICES} CLUSTER=2", "multicast"),
    "attention": ("sm_90a", f"kernels.attention {HEADS}", "ping_pong_wait"),
    "reduction": ("sm_80", "synchronized.tile centre x=float32[:,:] out=float32[:,:]", "warp_reduce"),
    "orders": ("sm_90a", f"synchronized.tile handed_over flag=int32[2] {MATRICES}", "global_proxy"),
    "mailbox": ("sm_90a", f"synchronized.tile claimed counter=int32[1] {MATRICES}", "receive"),
    "repeated_store": ("sm_90a", f"synchronized.tile repeated {MATRICES} n=int32", "writing"),
}
COMPLAINTS = {
    "stage_acquire": "filled without being acquired",
    "async_copy": "more or fewer bytes than TMA brings",
    "stage_commit": "never committed",
    "stage_wait": "read before its wait|before the wait for an earlier stage",
    "stage_release": "never released",
    "ring_drain": "the producer may exit",
    "mma_wait": "result is used without a wait|released while a wgmma may be reading",
    "store_wait": "while an asynchronous op may be reading|may overtake",
    "shared_store": "read before it is written",
    "barrier": "no barrier since|no fences and barrier since their setup|(a release|an acquire) has no",
    "fence": "with no (proxy )?fence|(a release|an acquire) has no",
    "ping_pong_start": "out of step",
    "ping_pong_wait": "out of step",
    "ping_pong_signal": "keeps the tensor cores|out of step",
    "send": "does not receive the scalars",
    "receive": "does not receive the scalars",
}


@functools.cache
def lowered(kernel):
    target, arguments, _ = KERNELS[kernel]
    result = run_tool(SOURCE / "tests/passes", "tilec", *arguments.split(), "--target", target, "--emit", "passes")
    assert not result.status, result.err
    return tuple(dumps(result.out)[-1][1].splitlines())


def opcode(line):
    return re.match(r"(?:.* = | *)(\w*)", line)[1]


def places_of(lines, code):
    return [i for i, line in enumerate(lines) if opcode(line) == code]


def without(lines, at):
    """Its operands take the place of its results."""
    results, _, operands = (re.findall(r"%\w+", part) for part in lines[at].rpartition(" = "))
    if opcode(lines[at]) == "receive" and results:
        return [*lines[:at], re.sub(r"receive (%\w+).*", r"cast \1", lines[at]), *lines[at + 1 :]]
    heirs = dict(zip(results, operands, strict=False))
    return [*lines[:at], *(re.sub(r"%\w+", lambda name: heirs.get(name[0], name[0]), line) for line in lines[at + 1 :])]


def complaint(kernel, lines):
    result = iropt("\n".join(lines) + "\n", KERNELS[kernel][0], "verify")
    assert result.status == bool(result.err)
    return result.err


@pytest.mark.parametrize("kernel", KERNELS)
def test_no_op_can_be_left_out(kernel):
    lines = lowered(kernel)
    assert KERNELS[kernel][2] in "".join(lines) and not complaint(kernel, lines)
    missed = []
    for code, wanted in COMPLAINTS.items():
        for at in places_of(lines, code):
            if code == "async_copy" and "fill=tma" not in lines[at]:
                continue  # nothing counts the bytes of other copies
            said = complaint(kernel, without(lines, at))
            if not re.search(wanted, said):
                missed.append(f"line {at + 1}, {lines[at].strip()[:60]}: {said[:100] or 'no complaint'}")
    assert not missed, "\n".join(missed)


def test_each_kind_of_op_is_in_some_kernel():
    assert set(COMPLAINTS) <= {opcode(line) for kernel in KERNELS for line in lowered(kernel)}


@pytest.mark.parametrize(
    ("kernel", "moved", "before", "wanted"),
    [
        ("cp.async", "stage_release", "mma", "after its release"),
        ("tma", "stage_release", "mma_wait", "released while a wgmma may be reading"),
        ("tma", "stage_commit", "async_copy", "more or fewer bytes"),
        ("cp.async", "stage_commit", "async_copy", "filled without being acquired"),
        ("attention", "ping_pong_signal", "ping_pong_wait", "out of step"),
        ("reduction", "shared_load", "shared_store", "read before it is written"),
    ],
)
def test_an_op_that_comes_too_early(kernel, moved, before, wanted):
    lines = list(lowered(kernel))
    at = places_of(lines, moved)[0]
    lines.insert(places_of(lines[:at], before)[-1], lines.pop(at))
    assert wanted in complaint(kernel, lines)


@pytest.mark.parametrize(
    ("kernel", "code", "wanted"),
    [
        ("tma", "stage_wait", "on only some paths"),
        ("tma", "stage_acquire", "on only some paths"),
        ("tma", "stage_commit", "on only some paths"),
        ("tma", "stage_release", "on only some paths"),
        ("tma", "mma_wait", "on only some paths"),
        ("tma", "store_wait", "an asynchronous op may be reading"),
        ("cp.async", "ring_drain", "the producer may exit"),
        ("reduction", "barrier", "no barrier since"),
        ("mailbox", "send", "does not receive the scalars"),
        ("attention", "ping_pong_start", "out of step"),
        ("attention", "ping_pong_wait", "keeps the tensor cores"),
        ("attention", "ping_pong_signal", "keeps the tensor cores"),
    ],
)
def test_an_op_in_one_branch(kernel, code, wanted):
    lines = list(lowered(kernel))
    at = places_of(lines, code)[0]
    lines[at : at + 1] = ["%block: int32 = bid axis=0", "%first: bool = eq %block, 0", "if %first {", lines[at], "}"]
    assert wanted in complaint(kernel, lines)


@pytest.mark.parametrize(
    ("kernel", "old", "new", "wanted"),
    [
        ("tma", "mma_wait count=1", "mma_wait count=2", "released while a wgmma may be reading"),
        ("tma", "store_wait count=1", "store_wait count=2", "an asynchronous op may be reading"),
        ("tma", "barrier among=block", "barrier among=consumers", "since their setup"),
        ("multicast", "barrier among=cluster", "barrier among=block", "since their setup"),
        ("reduction", "barrier among=consumers", "barrier among=warp", "no barrier since"),
        ("orders", "fence kind=device", "fence kind=block", "a release has no"),
        ("repeated_store", " writing", "", "may overtake"),
        ("tma", " stages=4", " stages=5", "outside the kernel's shared memory"),
    ],
)
def test_an_op_that_is_too_weak(kernel, old, new, wanted):
    assert wanted in complaint(kernel, [line.replace(old, new) for line in lowered(kernel)])
