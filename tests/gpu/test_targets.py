"""What the library's matmul and attention get on each architecture, and that they are right there."""

import re

import numpy as np
import pytest

from harness import decode, encode
from harness.ptxas import assemble

pytestmark = pytest.mark.devices("sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120")

SHARED_KIB = {"sm_80": 163, "sm_86": 99, "sm_89": 99, "sm_90": 227, "sm_100": 227, "sm_120": 99}
WITH_TMA = ("sm_90", "sm_100", "sm_120")


def unfilled(*shape, dtype="bfloat16"):
    return encode(np.zeros(1), dtype).repeat(np.prod(shape)).reshape(shape)


def integers(seed, *shape):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float64)


def check_code(device, kernel, arguments, streamed, least_stages, **constants):
    """Returns the constants that the kernel chose."""
    explanation, ptx = (kernel.emit(form, *arguments, **constants) for form in ("explain", "ptx"))
    assemble(ptx, may_spill=False)
    for name in streamed:
        assert int(re.search(rf"from {name}: .*?(\d+) stages", explanation)[1]) >= least_stages, explanation
    assert int(re.search(r"(\d+) bytes of shared memory", explanation)[1]) <= SHARED_KIB[device.target] * 1024
    assert "mma.sync" in ptx and "wgmma" not in ptx
    loads, stores = (re.search(rf"cp\.async\.bulk\.tensor\.\dd\.{space}", ptx) for space in ("shared", "global"))
    assert bool(loads) == bool(stores) == (device.target in WITH_TMA)
    if device.target == "sm_120":  # the assembler would add a call
        assert "shared::cluster" not in ptx
    return {name: int(value) for name, value in re.findall(r"\b([A-Z]+)=(\d+)", explanation)}


def test_matmul(device):
    matmul, large = (
        device.load("kernels.matmul").matmul,
        [unfilled(2048, 4096), unfilled(4096, 4096), unfilled(2048, 4096)],
    )
    tiles = check_code(device, matmul, large, "ab", 3 if device.target == "sm_80" else 2)
    a, b, c = integers(0, 200, 328), integers(1, 328, 264), unfilled(200, 264)
    matmul(encode(a, "bfloat16"), encode(b, "bfloat16"), c, **tiles)
    np.testing.assert_array_equal(decode(c), decode(encode(a @ b, "bfloat16")))


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("dim", [64, 128])
def test_attention(device, dim, causal):
    attention = device.load("kernels.attention").attention
    q, k, v = (integers(seed, 1, 1, length, dim) / 2 for seed, length in enumerate((256, 400, 400)))
    out = unfilled(*q.shape)
    arguments = [*(encode(x, "bfloat16") for x in (q, k, v)), out]
    check_code(device, attention, arguments, "kv", 2, causal=causal)
    attention(*arguments, causal=causal)
    weights = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(dim)) * (np.tri(256, 400) if causal else 1)
    np.testing.assert_allclose(decode(out), weights / weights.sum(3, keepdims=True) @ v, atol=0.01)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
def test_fp8_goes_to_the_tensor_cores_that_take_it(device, dtype):
    matmul = device.load("kernels.matmul").matmul
    a, b, c = integers(0, 144, 400), integers(1, 80, 400), np.zeros((144, 80), np.float32)
    arguments = encode(a, dtype), encode(b, dtype).T, c
    matmul(*arguments)
    np.testing.assert_array_equal(c, a @ b.T)
    takes_fp8 = re.search(rf"mma\.sync\S*m16n8k32\S*\.{dtype[7:11]}", matmul.emit("ptx", *arguments))
    assert bool(takes_fp8) == (device.target in ("sm_89", "sm_120"))
