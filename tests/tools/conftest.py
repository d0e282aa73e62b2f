import shlex

import pytest

from harness.tools import run_tool

KERNELS = """\
enum Mode:
    SLOW
    FAST

struct Point:
    x: float32
    tag: int8

SIZES = (2, 3)
SCALE = 2

def plus_one(v):
    return v + 1

kernel keep(x):
    pass

kernel keep_two(x, y):
    pass

@grid(cdiv(x.shape[0], N))
kernel scale(x, out, N: Constant[int] = 4):
    store(out, bid(0), load(x, bid(0), N) * SCALE)

kernel bump(x, by=1):
    store(x, bid(0), load(x, bid(0), 1) + by)

kernel equals(out, a: Constant, b: Constant):
    store(out, (), int32(a == b))

kernel is_text(out, a: Constant[str], b: Constant):
    store(out, (), int32(a == b))

kernel strides(x, out):
    store(out, 0, full(1, x.strides[0], int32))
    store(out, 1, full(1, x.strides[1], int32))
"""


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Each test works in a folder of its own that holds k.tile."""
    (tmp_path / "k.tile").write_text(KERNELS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TILE_DEVICE", "cpu")


@pytest.fixture
def run(tmp_path):
    """Runs `tilerun k.tile ARGUMENTS` in the shared process, checks the exit status, and returns the result."""

    def run(arguments, status=0):
        device = [] if "--device" in arguments else ["--device=cpu"]
        result = run_tool(tmp_path, "tilerun", *device, "k.tile", *shlex.split(arguments))
        assert result.status == status, result.err
        return result

    return run
