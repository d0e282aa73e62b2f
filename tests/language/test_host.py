"""Host functions: what host.tile cannot say in its comments."""

import itertools

import numpy as np
import pytest

from harness import Expr, TileError

COPY = "kernel copy(x, out):\n    store(out, 0, load(x, 0, 8))\n"


def shapes_of(size, rank):
    factors = [n for n in range(1, size + 1) if size % n == 0]
    return [shape for shape in itertools.product(factors, repeat=rank) if np.prod(shape) == size]


@pytest.mark.devices("cpu")
def test_reshape_copies_just_where_numpy_does(device):
    module = device.load("host def f(x, shape):\n    return x.reshape(shape)")
    whole = np.arange(4 * 3 * 4, dtype=np.int32).reshape(4, 3, 4)
    views = whole[:2, :, :2], whole[::2, :, ::2], whole[1:2], whole[:, ::-1, 1:2], whole[:1].transpose(2, 0, 1)
    for view in (*views, np.broadcast_to(whole[0, 0, :2], (2, 3, 2))):
        for shape in (*shapes_of(12, 1), *shapes_of(12, 2), *shapes_of(12, 3), (-1, 3), (2, -1, 1)):
            got, wanted = module.f(view, shape), view.reshape(shape)
            np.testing.assert_array_equal(got, wanted)
            assert np.squeeze(got).strides == np.squeeze(wanted).strides, (view.strides, shape)


@pytest.mark.parametrize("shape", [(70, 130), (3, 1, 3000), (600, 2, 3), (2, 3, 33, 5), (0, 5)])
def test_reshape_copies_any_array(device, shape):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape[::-1]).T
    flat, same = device.load("host def f(x):\n    y = x.reshape(-1)\n    return y, y.reshape(*x.shape)").f(x)
    np.testing.assert_array_equal(flat, x.reshape(-1))
    np.testing.assert_array_equal(same, x)


def test_temporaries_that_live_together_lie_apart(device):
    module = device.load("""
        kernel fill(out, v):
            for i in range(num_tiles(out, 0, 64)):
                store(out, i, full((64,), v, int32))

        kernel add_sum(x, out):
            for i in range(num_tiles(x, 0, 64)):
                store(out, (), load(out, (), ()) + sum(load(x, i, 64)))

        host def f(n):
            out, a, b = zeros((), int32), zeros(1, int32), zeros(1, int32)
            for i in range(n):
                c = empty(i * 37 % 11 * 50, int32)
                fill(c, i)
                add_sum(a, out)
                a, b = b, c
            return out
    """)
    assert module.f(40) == sum(i * 37 % 11 * 50 * i for i in range(38))


def test_structs_and_complex_numbers_go_through(device):
    module = device.load("""
        struct Pair:
            small: int8
            large: float64

        kernel put(out, pair, z, seed):
            store(out, 0, astile((pair.small, pair.large, z.imag, seed % 1000), dtype=float64))

        host def f(points, z, seed: uint64):
            out = empty(4, float64)
            put(out, Pair(int8(points.size), 1 / points.size), z * 2, seed)
            return out, points.imag
    """)
    points = np.array([1 + 2j, 3 + 4j, 5j], np.complex64)
    out, imaginary = module.f(points, 0.1j, 2**64 - 1)
    assert out.tolist() == [3, 1 / 3, 0.2, 615] and imaginary.tolist() == [2, 4, 5]


def test_a_call_from_within_takes_arguments_as_one_from_outside(device):
    module = device.load("""
        kernel put(out, a, b):
            store(out, 0, astile((a, b), dtype=float64))

        host def inner(x: Array[int32], scale: float = 1, N: Constant[int] = next_power_of_2(x.shape[0])):
            out = empty(2, float64)
            put(out, scale / 2, N)
            return out

        host def outer(x):
            return inner(x), inner(x[1:], 3), inner(x, N=7)
    """)
    x = np.zeros(5, np.int32)
    assert [out.tolist() for out in module.outer(x)] == [[0.5, 8], [1.5, 4], [0.5, 7]]
    assert module.inner(x).tolist() == [0.5, 8]


def test_library_kernels_keep_their_checks_and_asserts(device):
    module = device.load("""
        from kernels.add import add

        kernel positive(x):
            assert load(x, 0, ()) > 0, "not positive"

        host def f(x, y):
            out = empty_like(x)
            add(x, y, out)
            positive(out)
            return out
    """)
    x = np.ones(3, np.float32)
    assert module.f(x, x).tolist() == [2, 2, 2]
    with pytest.raises(TileError, match=r"(?s)note: in this launch of 'kernels\.add\.add', by 'f'"):
        module.f(x, np.ones(4, np.float32))
    with pytest.raises(TileError, match="not positive"):
        module.f(x, -x)


def test_a_function_that_an_argument_makes_goes_to_a_kernel(device):
    module = device.load("""
        kernel apply(x, f: Constant):
            store(x, 0, f(load(x, 0, 4)))

        host def f(x, make: Constant):
            apply(x, make(x.size))
    """)
    x = np.arange(3, dtype=np.int32)
    module.f(x, Expr("lambda n: (lambda v: v, lambda v, by=n + 1: v * by + n)[1]"))
    assert x.tolist() == [3, 7, 11]


def test_multiprocessors_serves_a_grid_and_a_default(device):
    module = device.load("""
        @grid(multiprocessors())
        kernel k(out, N: Constant[int] = 2 * multiprocessors()):
            store(out, 0, astile((num_blocks(0), N), dtype=int32))

        host def f():
            return zeros(multiprocessors(), int8)
    """)
    out, count = np.zeros(2, np.int32), module.f().size
    module.k(out)
    assert count > 0 and out.tolist() == [count, 2 * count]


def test_host_is_a_name_elsewhere(device):
    module = device.load("host = 3\nkernel k(x, host2=host):\n    host = host2\n    store(x, 0, host)")
    x = np.zeros(1, np.int32)
    module.k(x)
    assert x[0] == 3


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("host def f(x):\n    load(x, 0, 4)", r"4:5: error: load\(\) works only while a kernel runs, not in a host"),
        ("host def f(x):\n    arange(4, dtype=int32)", "4:5: error: a host function has no tiles"),
        ("T = astile((3, 5), dtype=int32)\nhost def f(x):\n    empty(T[x.size], int8)", "a host function has no tiles"),
        ("host def f(x):\n    return x.size", "4:5: error: a host function gives its caller nothing, an array"),
        ("host def f(x):\n    if x.size:\n        return x", "must have one type"),
        ("host def f(x):\n    copy(x, ot=x)", "has no parameter 'ot'; did you mean 'out'"),
        ("host def f(x):\n    copy(x)", r"(?s)'out'\) of 'copy' is missing.*4:5: note: in this launch"),
        ("host def f(x):\n    copy(x, x, grid=(1, 1, 1, 1))", "one to three integers"),
        ("host def f(x):\n    copy(x, x, grid=-x.size)", "each extent must be from 0"),
        ("host def f(x):\n    x.reshape(2, -1)", r"4:5: error: cannot reshape an array of shape \(3,\) to \(2, -1\)"),
        ("host def f(x):\n    empty((1.5,), int8)", "integer"),
        ("kernel k(f: Constant): pass\nhost def f(x):\n    k(lambda: x.size)", "cannot capture the array 'x'"),
        ("host def g(x: Array[int8]): pass\nhost def f(x):\n    g(x)", r"'x' of 'g' is declared as Array\[int8\]"),
        ("host def g(x): pass\nkernel f(x):\n    g(x)", "only another one can call"),
        ("kernel f(x):\n    empty((4,), int8)", "works only in a host function"),
        ("kernel f(x):\n    multiprocessors()", "only the host knows"),
        ("@grid(1)\nhost def f(x): pass", "only decorator is @backward"),
        ("@backward(copy)\nhost def f(x): pass", "declared with 'host def'"),
        ("host def g(lse): pass\n@backward(g)\nhost def f(x):\n    return x", "takes 'lse', which is not set"),
        ("host def g(grad1): pass\n@backward(g)\nhost def f(x):\n    return x", "takes 'grad1'.* result, grad,"),
        ("host kernel f(x): pass", "declared as 'host def NAME"),
        ("kernel f(x):\n    host def g(): pass", "must be at the top level"),
    ],
)
def test_mistakes(device, source, message):
    with pytest.raises(TileError, match=message):
        device.load(COPY + source).f(np.zeros(3, np.int32))
