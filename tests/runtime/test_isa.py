"""TILE_MAX_ISA, on whichever processor runs the tests."""

import platform
import re
import shutil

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
