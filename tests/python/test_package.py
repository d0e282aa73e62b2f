"""The Python package, on NumPy arrays."""

import enum
import inspect
import pydoc
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness.tools import run_program


class Mode(enum.IntEnum):
    DOUBLE = 7  # only the name counts


class Foreign:
    """An array known only by DLPack."""

    def __init__(self, array):
        self.__array = array

    def __dlpack__(self, **options):
        return self.__array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.__array.__dlpack_device__()


def test_the_manual_runs(package, tree):
    first = re.search(r"```python\n(.*?)```", (tree.source / "docs/python.md").read_text(), re.DOTALL)[1]
    scope = {}
    exec(first, scope)
    assert scope["out"][4] == 8


@pytest.mark.parametrize("device", [None, "emu"])
def test_library_kernel(package, device):
    x, y, out = np.arange(1000, dtype=np.float32), np.ones(1000, np.float32), np.zeros(1000, np.float32)
    package.load("kernels.add", device=device).add(x, y, out)
    assert_array_equal(out, x + y)


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_views_are_shared(module, wrap):
    x, whole = np.arange(48, dtype=np.int16).reshape(6, 8), np.zeros((8, 12), np.int16)
    counts = sys.getrefcount(x), sys.getrefcount(whole)
    module.copy(wrap(x.T[::-1]), out=wrap(whole[:, 1::2]))
    assert counts == (sys.getrefcount(x), sys.getrefcount(whole))
    assert_array_equal(whole[:, 1::2], x.T[::-1])
    assert not whole[:, ::2].any()


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_a_scalar_takes_an_arrays_dtype(package, wrap):
    fill = package.loads("kernel fill(x, s: x.dtype):\n    store(x, 0, s)").fill
    for dtype, value in (np.float16, 0.1), (np.float64, 0.1), (np.int64, 2**40):
        x = np.zeros(1, dtype)
        fill(wrap(x), value)
        assert x[0] == dtype(value)


def test_structs_and_lists(package):
    module = package.loads("""
kernel total(rows, outs):
    row = load(rows, 0, 4)
    store(outs[1], 0, row.count + row.weight)
""")
    rows = np.array([(1, 3, 0.5), (2, 4, 0.25)], [("count", "u1"), ("day", "M8[D]"), ("weight", "f8")])
    outs = [np.zeros(2), np.zeros(2)]
    module.total(rows, outs)
    assert_array_equal(outs, [[0, 0], [1.5, 2.25]])


def test_constants(package, module):
    def pick(**named):
        out = np.zeros(1, np.int32)
        module.pick(out, **named)
        return out[0]

    assert pick() == 12
    assert pick(mode=Mode.DOUBLE) == pick(mode=package.member("Mode.DOUBLE")) == 24
    assert pick(act=package.function("negate"), word="plus") == -11
    assert pick(pair=(np.int32(3), True), word=np.str_("plus")) == 32


def test_numbers_keep_their_bits(package):
    module = package.loads("kernel put(out, value: Constant):\n    store(out, 0, full((1,), value, out.dtype))")
    for value, dtype in [(2**64 - 1, np.uint64), (-(2**63), np.int64), (0.1, np.float64), (1 + 2j, np.complex64)]:
        out = np.zeros(1, dtype)
        module.put(out, value)
        assert out.item() == value


def test_spellings_of_a_dtype_share_an_instance(package, module):
    out = np.zeros(1, np.float32)
    module.rounded(out, package.float16)
    before = package.stats("cpu")
    module.rounded(out, np.float16)
    module.rounded(out, np.dtype("f2"))
    assert package.stats("cpu").memory_hits == before.memory_hits + 2
    assert package.stats("cpu").compiled == before.compiled
    assert out[0] == np.float16(1.7)


def test_grids_and_clashing_names(package):
    module = package.loads("""
kernel size(out):
    store(out, 0, full((1,), num_blocks(0) * 10 + num_blocks(1), int32))
kernel clash(out, grid):
    store(out, 0, full((1,), num_blocks(0) * 10 + grid, int32))
""")
    out = np.zeros(1, np.int32)
    for grid, expected in [(None, 11), (3, 31), ((2, np.int64(4)), 24), ([5], 51), (0, 51)]:
        module.size(out, grid=grid)
        assert out[0] == expected
    module["clash"](out, grid=7, grid_=2)
    assert out[0] == 27
    assert [(kernel.name, kernel.parameters) for kernel in module] == [("size", ("out",)), ("clash", ("out", "grid"))]


@pytest.mark.parametrize("hint", ["num_warps", "num_worker_warps"])
def test_hints_are_named_at_launch(module, hint):
    x = np.ones(2048, np.float32)
    for warps in (4, 8):
        assert re.search(rf"ntid {32 * warps}\b", module.add.emit("ptx", x, x, x, N=2048, **{hint: warps}))


def test_many_arguments(package):
    names = [f"v{i}" for i in range(40)]
    module = package.loads(
        f"kernel k(out, {', '.join(names)}):\n    store(out, 0, full((1,), {'+'.join(names)}, int32))"
    )
    out = np.zeros(1, np.int32)
    module.k(out, *range(40))
    assert out[0] == 780


def test_load_options(package, tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/extra.tile").write_text("BASE = 40\n")
    (tmp_path / "k.tile").write_text(
        "import extra\nN = 1\nkernel k(x):\n    store(x, 0, full((1,), extra.BASE + N, int32))\n"
    )
    monkeypatch.chdir(tmp_path)
    module = package.load("k.tile", include_dirs=["lib"], defines={"N": 2})
    out = np.zeros(1, np.int32)
    module.k(out)
    assert out[0] == 42


@pytest.mark.devices("cpu", "cuda")
def test_bundles(package, tilec, place, tmp_path):
    arrays = [f"{name}=float32[:]:any" for name in ("x", "y", "out")]
    assert not tilec(
        "kernels.add", *arrays, "--target", place.target, "--emit", "bundle", "-o", tmp_path / "add.tileb"
    ).status
    x = np.ones(3, np.float32) if place.kind == "cpu" else pytest.importorskip("torch").ones(3, device="cuda")
    package.load(tmp_path / "add.tileb").add(x, x, x)
    assert x.tolist() == [2, 2, 2]


def test_compile_emit_and_time(package, module, source):
    x, out = np.ones(200, np.float32), np.zeros(200, np.float32)
    assert module.add.compile(x, x, out) == (4, 1, 1)
    assert not out.any()
    assert ".target sm_80" in package.loads(source, device="none", target="sm_80").add.emit("asm", x, x, out)
    assert module.add.time(x, x, out) > 0
    assert_array_equal(out, x + x)


def test_every_form_is_emitted(package, module, source):
    x = np.ones(200, np.float32)
    texts = {form: module.add.emit(form, x, x, x) for form in ("ir", "passes", "llvm", "ptx", "asm", "explanation")}
    assert len(set(texts.values())) == 6
    assert "kernel add" in texts["ir"] and "kernel add" in texts["passes"] and "define " in texts["llvm"]
    assert ".entry" in texts["ptx"] and ".entry" not in texts["asm"]
    assert ".target sm_86" in package.loads(source, target="sm_86").add.emit("asm", x, x, x)
    with pytest.raises(TypeError, match="has no PTX"):
        package.loads(source, target="cpu").add.emit("ptx", x, x, x)
    with pytest.raises(TypeError, match="'passes'"):
        module.add.emit("sass", x, x, x)


def test_indented_source(package):
    module = package.loads("""
        kernel k(x):
            store(x, 0, 7)
    """)
    x = np.zeros(1, np.int32)
    module.k(x)
    assert x[0] == 7
    assert "k" in module and "j" not in module


def test_a_second_device_gets_the_text_that_was_loaded(package, tmp_path):
    (tmp_path / "extra.tile").write_text("BASE = 4242\n")
    (tmp_path / "k.tile").write_text("import extra\nkernel k(x):\n    store(x, 0, extra.BASE)\n")
    module = package.load(tmp_path / "k.tile")
    (tmp_path / "k.tile").unlink()
    assert "4242" in module.k.emit("ptx", np.zeros(1, np.int32))


def test_tune_leaves_one_launch(package):
    module = package.loads("""
@tune(N=(16, 64))
@grid(cdiv(x.shape[0], N))
kernel bump(x, N: Constant[int] = 32):
    store(x, bid(0), load(x, bid(0), N) + 1)
""")
    x = np.zeros(100, np.int32)
    assert "64" in module.bump.tune(x)
    assert_array_equal(x, 1)
    module.bump.time(x)
    assert_array_equal(x, 2)


def test_tuning_with_the_cache_off_warns(environment):
    program = "import tilec; tilec.loads('@tune(N=(2,))\\nkernel k(N: Constant = 1): pass', device='cpu').k.tune()"
    result = run_program(sys.executable, "-c", program, env=environment | {"TILE_CACHE_DIR": "off"})
    assert result.status == 0 and "RuntimeWarning: the tuning result of 'k' is not saved" in result.err, result


def test_print_and_assert(package, module, capsys):
    with pytest.raises(package.KernelAssertionError, match="not positive"):
        module.check(np.array([-3], np.int32))
    assert capsys.readouterr().out == "first -3\n"


def test_wrong_arguments(package, module):
    x = np.zeros(4, np.float32)
    loop = []
    loop.append(loop)
    for wrong, message in [
        ({}, r"#2 \('out'\) of 'add': a dict cannot be passed"),
        (len, "tilec.function"),
        (float, "not a dtype"),
        (2**64, "does not fit in 64 bits"),
        ("text", "Constant"),
        (x.astype(">f4"), "byte order"),
        (x.astype(object), "Python objects"),
        (np.zeros((1,) * 9), "rank 9"),
        (np.zeros(4, [("a", "u1"), ("b", "f4")])["b"], "stride of 5 bytes"),
        (np.broadcast_to(x, 4), "read-only"),
    ]:
        with pytest.raises(TypeError, match=message):
            module.add(x, x, wrong)
    for named, message in [
        ({"grid": -1}, "grid must be"),
        ({"grid": (1, 2, 3, 4)}, "grid must be"),
        ({"grid": 1.5}, "grid must be"),
        ({"stream": "fast"}, "a stream must be"),
        ({"N": 1.5}, "N"),
        ({"M": 1}, "M"),
    ]:
        with pytest.raises(package.ArgumentError, match=message):
            module.add(x, x, x, **named)
    with pytest.raises(TypeError, match="out"):
        module.add(x, x)
    with pytest.raises(TypeError, match=r"add\(\.\.\., grid=\(4,\)\)"):
        module.add[(4,)]
    with pytest.raises(RecursionError):
        module.add(x, x, loop)


def test_other_errors(package, module):
    x = np.zeros(4, np.float32)
    with pytest.raises(package.CompileError, match=r"(?s)<string>:\d+:\d+: error: .*positive integer.*\^"):
        module.add(x, x, x, N=-3)
    with pytest.raises(package.CompileError, match=r"mine.tile:1:\d+: error"):
        package.loads("kernel (", name="mine.tile")
    with pytest.raises(FileNotFoundError, match="absent.tile"):
        package.load("absent.tile")
    with pytest.raises(package.DeviceError):
        package.load("kernels.add", device="cuda:63")


def test_threads_share_a_kernel(package, source):
    module = package.loads(source)

    def work(seed):
        x, out = np.full(300, seed, np.int64), np.zeros(300, np.int64)
        for _ in range(50):
            module.add(x, out, out)
        return out[-1]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [50 * seed for seed in range(8)]


def test_jax(module):
    jax = pytest.importorskip("jax")
    x, out = jax.device_put(np.arange(5, dtype=np.float32), jax.devices("cpu")[0]), np.zeros(5, np.float32)
    module.add(x, x, out)
    assert_array_equal(out, [0, 2, 4, 6, 8])
    module.rounded(out, jax.numpy.bfloat16)
    assert out[0] == 1.703125


def test_signatures_and_docstrings(differentiable):
    times, signature = differentiable.times, "(x, y, out, factor=1, N: Constant[int] = 64)"
    assert str(inspect.signature(times)) == signature and times.__doc__ == "out = x * y * factor\n\nOn vectors."
    assert f"times{signature}\n    out = x * y * factor" in pydoc.render_doc(times, renderer=pydoc.plaintext)
    assert inspect.signature(differentiable.apply).parameters["to"].default is ...
    assert (
        differentiable.cube.__doc__ is None and str(inspect.signature(differentiable.cube.backward)) == "(square, grad)"
    )
