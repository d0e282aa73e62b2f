"""Which GPU and stream a launch goes to, seen through the mock driver, with stand-ins for the array libraries."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

from harness.sanitizers import preloaded

PROGRAM = """
import contextlib, ctypes, sys
from types import SimpleNamespace as Object
import numpy as np
import tilec

address_in = ctypes.pythonapi.PyCapsule_GetPointer
address_in.restype, address_in.argtypes = ctypes.c_void_p, (ctypes.py_object, ctypes.c_char_p)

class OnGpu:
    def __init__(self, ordinal):
        self.ordinal = ordinal

    def __dlpack_device__(self):
        return 2, self.ordinal

    def __dlpack__(self, stream):
        self.told = stream
        capsule = np.zeros(8, np.float32).__dlpack__()
        (ctypes.c_int32 * 4).from_address(address_in(capsule, b"dltensor"))[2:] = self.__dlpack_device__()
        return capsule

class CupyArray(OnGpu):
    pass

module = tilec.loads("kernel k(x):\\n    store(x, 0, 1.0)\\nkernel alone():\\n    pass")
first, second = OnGpu(0), OnGpu(1)
module.k(first)
module.k(second)
assert second.told == 1

sys.modules["torch"] = Object(Tensor=bytes, dtype=bytes, cuda=Object(
    is_initialized=lambda: True, current_device=lambda: 1, current_stream=lambda gpu: Object(cuda_stream=100 + gpu)))
sys.modules["cupy"] = Object(ndarray=CupyArray, cuda=Object(
    Device=lambda gpu: contextlib.nullcontext(), get_current_stream=lambda: Object(ptr=200)))
module.k(first)
module.k(second)
assert second.told == 101
module.k(CupyArray(0))
module.k(second, stream=Object(__cuda_stream__=lambda: (0, 301)))
assert second.told == 301
module.alone()
"""


def test_launches_follow_arrays_and_current_streams(package, tree, tmp_path):
    runpy.run_path(str(tree.source / "tests/python/runtime/test_cuda.py"))["build_mock"](tmp_path)
    env = preloaded() | {
        "LD_LIBRARY_PATH": str(tmp_path),
        "PYTHONPATH": ":".join([str(Path(package.__file__).parents[1]), *sys.path]),
    }
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    launches = re.findall(r"on GPU (\d)\n(?:mock: in stream (\d+))?", done.stderr)
    assert launches == [("0", ""), ("1", ""), ("0", "100"), ("1", "101"), ("0", "200"), ("1", "301"), ("1", "101")]
