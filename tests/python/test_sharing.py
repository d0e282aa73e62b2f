"""Arrays that come through DLPack: copies, JAX's, and those that a GPU has yet to read."""

import ctypes
import gc

import numpy as np
import pytest

on_gpu = pytest.mark.devices("cuda")

# Waits for about a fifth of a second on a GPU, then reads.
SLOW_COPY = """
kernel slow_copy(x, out, steps):
    t = load(out, 0, 128)
    for i in range(steps):
        t = t * t * 0.5
    store(out, 0, load(x, sum(t.astype(int32)), 128))
"""
STEPS = 30_000_000


class Flagged:
    """Hands over a copy, and says so in the capsule."""

    class Managed(ctypes.Structure):
        _fields_ = (("version", ctypes.c_uint32 * 2), ("owner", ctypes.c_void_p * 2), ("flags", ctypes.c_uint64),
                    ("tensor", ctypes.c_char * 48))  # fmt: skip

    NAME = b"dltensor_versioned"

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, max_version):
        address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        wrap = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
        self.copy, self.managed = self.array.copy().__dlpack__(), self.Managed(version=max_version, flags=2)
        tensor = address_in(("PyCapsule_GetPointer", ctypes.pythonapi))(self.copy, b"dltensor")
        ctypes.memmove(ctypes.addressof(self.managed) + self.Managed.tensor.offset, tensor, 48)
        return wrap(("PyCapsule_New", ctypes.pythonapi))(ctypes.addressof(self.managed), self.NAME, None)


class Refusing(Flagged):
    """Hands over a copy, and says so only by refusing to do without."""

    def __dlpack__(self, max_version, copy=None):
        if copy is False:
            raise BufferError("a copy is needed")
        return self.array.copy().__dlpack__()


@pytest.mark.parametrize("producer", [Flagged, Refusing])
def test_a_copy_is_read_but_not_written(package, module, producer):
    x, out = np.arange(3, dtype=np.float32), np.zeros(3, np.float32)
    module.add(producer(x), x, out)
    assert out.tolist() == [0, 2, 4]
    for call in (module.add, module.add.time):
        with pytest.raises(package.ArgumentError, match=r"#2 \('out'\) of 'add': .* only a copy"):
            call(x, x, producer(out))


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


def jax_device(jax, kind):
    try:
        return jax.devices(kind)[0]
    except RuntimeError:
        pytest.skip(f"JAX cannot use the device {kind}")


def test_a_deleted_jax_array(package, module, jax):
    x = jax.device_put(np.ones(4, np.float32), jax_device(jax, "cpu"))
    x.delete()
    with pytest.raises(package.ArgumentError, match="argument #0"):
        module.add(x, x, x)


@on_gpu
@pytest.mark.parametrize("library", ["cupy", "jax"])
def test_an_input_outlives_its_kernel(package, library, request, place):
    torch = pytest.importorskip("torch")
    if library == "cupy":
        cupy = pytest.importorskip("cupy")
        filled = lambda value: cupy.full(128, value, "float32")  # noqa: E731
    else:
        jax = request.getfixturevalue("jax")
        gpu = jax_device(jax, "cuda")
        filled = lambda value: jax.numpy.full(128, value, "float32", device=gpu)  # noqa: E731
    slow_copy = package.loads(SLOW_COPY, target=place.target).slow_copy
    out, side = torch.zeros(128, device="cuda"), torch.cuda.Stream()
    slow_copy(filled(0), out, 1)
    torch.cuda.synchronize()
    slow_copy(filled(3), out, STEPS, stream=side)
    gc.collect()
    others = [filled(9) for _ in range(8)]  # one would get the memory
    package.synchronize(stream=side)
    assert out.tolist() == [3] * 128 and len(others) == 8


@on_gpu
def test_synchronize_follows_cupy(package, place):
    cupy = pytest.importorskip("cupy")
    slow_copy = package.loads(SLOW_COPY, target=place.target).slow_copy
    with cupy.cuda.Stream(non_blocking=True) as stream:
        slow_copy(cupy.ones(128, "float32"), cupy.zeros(128, "float32"), STEPS)
        package.synchronize()
        assert stream.done


@on_gpu
def test_both_libraries_see_the_result(package, place):
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    slow_copy = package.loads(SLOW_COPY, target=place.target).slow_copy
    out = torch.zeros(128, device="cuda")
    with cupy.cuda.Stream(non_blocking=True):
        slow_copy(cupy.ones(128, "float32"), out, STEPS)
        assert out.tolist() == [1] * 128


@on_gpu
def test_a_gpu_that_is_not_current(module, place):
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    if torch.cuda.device_count() < 2:
        pytest.skip("there is only one GPU")
    with cupy.cuda.Device(1):
        x = cupy.ones(4, "float32")
    out = torch.ones(4, device="cuda:1")
    module.add(x, out, out)
    module.add(out, x, out)
    assert out.tolist() == [3] * 4 and torch.cuda.current_device() == 0
