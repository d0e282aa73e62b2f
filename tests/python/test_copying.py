"""Copying and pickling what the package makes."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

COPIERS = [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]


@pytest.mark.parametrize("copier", COPIERS)
def test_modules_and_kernels(package, source, copier):
    module = package.loads(source, name="mine.tile", device="emu", target="sm_80")
    x = np.arange(3, dtype=np.float32)
    assert repr(copier(module)) == repr(module)
    for add in (copier(module).add, copier(module.add), copier({"layer": [module]})["layer"][0]["add"]):
        out = np.zeros_like(x)
        add(x, x, out)
        assert out.tolist() == [0, 2, 4]
        assert ".target sm_80" in add.emit("ptx", x, x, out)


def test_a_deep_copy_compiles_nothing(package, module):
    x = np.ones(3, np.int16)
    module.add(x, x, x)
    before = package.stats("cpu")
    copy.deepcopy(module).add(x, x, x)
    assert package.stats("cpu").memory_hits == before.memory_hits + 1


@pytest.mark.parametrize("copier", COPIERS)
def test_values_and_errors(package, copier):
    values = [package.bool_, package.bfloat16, package.member("Mode.A"), package.function("Mode.A")]
    assert [copier(value) for value in values] == values
    assert len({*values, *map(copier, values)}) == len(values)
    assert copier(package.float32) is package.float32
    for kind in ("ArgumentError", "CompileError", "DeviceError", "KernelAssertionError"):
        error = copier(getattr(package, kind)("why"))
        assert (type(error).__name__, str(error)) == (kind, "why")


def test_another_process_needs_no_source_file(package, module, environment, tmp_path):
    (tmp_path / "extra.tile").write_text("BASE = 40\n")
    (tmp_path / "k.tile").write_text("import extra\nN = 1\nkernel k(x):\n    store(x, 0, extra.BASE + N)\n")
    filed = package.load(tmp_path / "k.tile", defines={"N": 2})
    constants = package.member("Mode.DOUBLE"), package.function("negate")
    pickled = pickle.dumps((filed, package.load("kernels.add").add, module.pick, constants, package.int32))
    (tmp_path / "k.tile").unlink()
    program = """
import pickle, sys, numpy as np
filed, add, pick, constants, dtype = pickle.load(sys.stdin.buffer)
x = np.zeros(3, np.int32)
filed.k(x[:1])
pick(x[1:], *constants)
add(x, x, x)
print(x.tolist(), dtype)
"""
    done = subprocess.run([sys.executable, "-c", program], input=pickled, env=environment, capture_output=True)
    assert done.stdout == b"[84, -48, 0] tilec.int32\n", done.stderr
