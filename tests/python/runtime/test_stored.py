"""What the first release stored must work in every later one. The files here are never made again."""

import platform
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the code is for x86-64")


@pytest.fixture
def run_wide(place, tilerun):
    if place.kind == "cpu" and platform.machine() != "x86_64":
        pytest.skip("the code is for x86-64")
    bundle = HERE / ("version1_x86.tileb" if place.kind == "cpu" else "version1_gpu.tileb")
    return lambda *arguments: tilerun(bundle, *arguments, "--device", place.kind, "--target", place.target)


@pytest.mark.devices("cpu", "cuda")
def test_a_product(run_wide, tmp_path):
    a, b = (np.random.default_rng(1).integers(-4, 4, shape).astype(np.float16) for shape in ((72, 80), (80, 136)))
    for name, array in {"a": a, "b": b, "c": a.astype(np.float32) @ b.astype(np.float32)}.items():
        np.save(tmp_path / name, array)
    inputs = f"a={tmp_path}/a.npy", f"b={tmp_path}/b.npy", "c=float32[72,136]"
    result = run_wide("product", *inputs, "--expect", f"c={tmp_path}/c.npy")
    assert result.status == 0, result.err


@pytest.mark.devices("cpu", "cuda")
def test_lists_defaults_rounding_and_messages(run_wide, tmp_path):
    rounded_up = np.nextafter(np.arange(6, dtype=np.float32) * 2, np.float32(99))
    np.save(tmp_path / "out", rounded_up + np.float32(0.5))
    inputs = "mixed", "parts=[float32[6]:arange,float32[6]:1e-9]", "act=twice"
    result = run_wide(*inputs, "out=float32[6]", "--expect", f"out={tmp_path}/out.npy")
    assert (result.status, result.out) == (0, "sum 5 3\n"), result.err
    assert "too long" in run_wide(*inputs, "out=float32[100]").err


@on_x86
def test_cpu_code_needs_only_its_features(tilerun, tilec, tmp_path):
    arguments = "x=int32[8]", "--device", "cpu", "--expect", "x=int32[8]:128"
    for made, used in [("", "sse2"), ("sse2", "")]:
        options = "--target", "cpu", "--emit", "bundle", "-o", tmp_path / "step.tileb"
        assert not tilec(HERE / "version1.tile", "x=int32[8]", *options, env={"TILE_MAX_ISA": made}).status
        assert not tilerun(tmp_path / "step.tileb", *arguments, env={"TILE_MAX_ISA": used}).status


TUNED = [
    ("others=[float16[3,100],float16[5,2]]", "by=(2.5,'a',int8)"),
    ("others=2", "--grid", "5"),
]


@pytest.mark.parametrize(
    ("arguments", "tile"),
    [
        (("x=int32[30]", *TUNED[0]), 8),
        (("x=int32[30]", *TUNED[1]), 8),
        (("x=int32[30]", "by=1", "others=3", "--grid", "5"), 8),
        (("x=int32[30]", "others=2", "--grid", "6"), 16),
        (("x=int32[33]", *TUNED[0]), 16),
    ],
)
def test_tuning_results(tilerun, tmp_path, arguments, tile):
    (stored,) = (HERE / "version1_tuning").iterdir()
    (tmp_path / stored.name).write_bytes(stored.read_bytes())
    (tmp_path / stored.name).chmod(0o600)
    env = {"TILE_CACHE_DIR": str(tmp_path), "TILE_NUM_THREADS": "1"}
    result = tilerun(HERE / "version1_tuned.tile", *arguments, "--device", "cpu", "--print", "x", env=env)
    assert result.out.startswith(f"x = [{tile}, "), result.err
