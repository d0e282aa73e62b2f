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


@pytest.fixture
def tuned(tilerun, tmp_path):
    for stored in (HERE / "version1_tuning").iterdir():
        (tmp_path / stored.name).write_bytes(stored.read_bytes())
        (tmp_path / stored.name).chmod(0o600)
    env = {"TILE_CACHE_DIR": str(tmp_path), "TILE_NUM_THREADS": "1", "TILE_CACHE_SIZE": "4K"}
    return lambda source, *arguments: tilerun(HERE / source, *arguments, "--device", "cpu", env=env)


@pytest.mark.parametrize(
    ("arguments", "tile"),
    [
        (("x=int32[31]", *TUNED[0]), 8),
        (("x=int32[31]", *TUNED[1]), 8),
        (("x=int32[31]", "by=1", "others=3", "--grid", "5"), 8),
        (("x=int32[30]", *TUNED[0]), 16),  # the defaults run here, and store something else
        (("x=int32[30]", "others=2", "--grid", "6"), 16),
        (("x=int32[33]", *TUNED[0]), 16),
    ],
)
def test_tuning_results(tuned, arguments, tile):
    result = tuned("version1_tuned.tile", *arguments, "--print", "x")
    assert result.out.startswith(f"x = [{tile}, "), result.err


def test_tuning_results_serve_only_where_they_agree(tuned, tilec, tmp_path):
    def tile_size(*arguments):
        result = tuned("version1_lucky.tile", *arguments)
        assert result.status == 0, result.err
        return int(result.out)

    def increment(length):
        return tile_size("increment", f"x=int32[{length}]", "--expect", f"x=int32[{length}]:1")

    def prefix(n):
        return tile_size(
            "prefix", "x=float32[64,4096]:1", "out=float32[64]", f"n={n}", "--expect", f"out=float32[64]:{n}"
        )

    for _ in range(2):
        assert [increment(2**power) for power in (16, 17, 18)] == [4096] * 3
        assert (increment(2**18 - 16), prefix(10), prefix(4000)) == (16, 16, 4096)
        assert tile_size("total", "x=float32[64,4096]:1", "out=float32[64]", "--expect", "out=float32[64]:4096") == 4096
        assert not tilec("--cache-clear", env={"TILE_CACHE_DIR": str(tmp_path)}).status


def test_tuning_again_keeps_the_stored_results(tuned):
    assert tuned("version1_tuned.tile", "x=int32[31]", "others=2.5", "--tune").status == 0
    for arguments in (*TUNED, ["others=2.5"]):
        assert tuned("version1_tuned.tile", "x=int32[31]", *arguments, "--print", "x").out.startswith("x = [8, ")
