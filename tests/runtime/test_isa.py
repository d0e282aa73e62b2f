"""TILE_MAX_ISA, on whichever processor runs the tests."""

import platform
import re
import shutil
from pathlib import Path

import pytest

from harness.sanitizers import runtimes
from harness.tools import run_program

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the levels are those of x86-64")

# The levels of the x86-64 psABI, in LLVM's spelling.
V1 = {"sse2"}
V2 = V1 | {"cx16", "sahf", "popcnt", "sse3", "ssse3", "sse4.1", "sse4.2"}
V3 = V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
V4 = V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
ARRAYS = ("a=float16[40,24]:1", "b=float16[24,72]:2", "c=float16[40,72]")


@pytest.fixture
def make(tilec, tmp_path):
    def make(level):
        options = "--target=cpu", "--emit=bundle", "-o", tmp_path / "k.tileb"
        return tilec("kernels.matmul", *ARRAYS, *options, env={"TILE_MAX_ISA": level})

    return make


@pytest.mark.parametrize(("level", "allowed"), [("sse2", V1), ("avx2", V3), ("avx512", V4)])
def test_a_bundle_needs_nothing_beyond_its_level(make, tilerun, tmp_path, level, allowed):
    assert make(level).status == 0
    needs = re.search(rb"x86_64 (\S+) ([-+,.\w]+)", (tmp_path / "k.tileb").read_bytes())
    assert needs[1].startswith(b"x86-64") and set(re.findall(r"\+([.\w]+)", needs[2].decode())) <= allowed
    assert tilerun(tmp_path / "k.tileb", *ARRAYS, "--device=cpu", "--expect", "c=int8[40,72]:48").status == 0


@pytest.mark.skipif(not shutil.which("valgrind"), reason="there is no valgrind")
def test_a_bundle_for_avx2_runs_on_the_processor_that_valgrind_models(make, tree, tmp_path):
    if runtimes():
        pytest.skip("valgrind cannot run a build with sanitizers")
    assert make("avx2").status == 0
    command = tree.bin / "tilerun", tmp_path / "k.tileb", *ARRAYS, "--device=cpu", "--expect", "c=int8[40,72]:48"
    libtool = [tree.build / "libtool", "--mode=execute"] if tree.build else []
    result = run_program(*libtool, "valgrind", "-q", "--tool=none", *command)
    assert result.status == 0, result.err


def test_an_unknown_level_is_refused(make):
    result = make("AVX2")
    assert result.status == 1 and "TILE_MAX_ISA must be sse2, avx2 or avx512, not 'AVX2'" in result.err


def test_one_bundle_has_each_level_and_the_best_is_taken(tilec, tilerun, tmp_path):
    (tmp_path / "k.tile").write_text("import math\nkernel k(x):\n    store(x, 0, math.cos(load(x, 0, 64)))\n")
    bundle = tmp_path / "k.tileb"
    options = "--target=cpu", "--emit=bundle", "-o", bundle
    assert tilec(tmp_path / "k.tile", "x=float32[64]", *options, env={"TILE_MAX_ISA": ""}).status == 0
    assert re.findall(rb"x86_64 (\S+) ", bundle.read_bytes()) == [b"x86-64-v4", b"x86-64-v3", b"x86-64"]
    flags = set(re.search(r"flags.*", Path("/proc/cpuinfo").read_text())[0].split())
    best = 16 if {"avx512vl", "avx512bw", "avx512dq"} <= flags else 8 if {"avx2", "fma", "bmi2"} <= flags else 4
    for limit, lanes in {"": best, "avx512": best, "avx2": min(best, 8), "sse2": 4}.items():
        env = {"TILE_MAX_ISA": limit, "TILE_PERF_DIR": str(tmp_path / f"code-{limit}")}
        assert tilerun(bundle, "--device=cpu", "x=float32[64]", "--expect", "x=int8[64]:1", env=env).status == 0
        [loaded] = Path(env["TILE_PERF_DIR"]).iterdir()
        assert f"N{lanes}v_cosf".encode() in loaded.read_bytes()
