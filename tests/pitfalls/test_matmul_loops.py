"""Pipelined matmuls: their padding, phases, stores, shared memory, and loads that must not run ahead."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness import decode, encode

MATMUL = """
@grid(cdiv(c.shape[0], M), cdiv(c.shape[1], N))
kernel k(a, b, c, M: Constant[int], N: Constant[int], K: Constant[int]):
    acc = zeros((M, N), int32 if a.dtype == int8 else float32)
    for k in range(num_tiles(a, 1, (M, K))):
        acc = mma(load(a, (bid(0), k), (M, K)), load(b, (k, bid(1)), (K, N)), acc)
    store(c, (bid(0), bid(1)), acc.astype(c.dtype))
"""


def integers(*shape):
    return np.random.default_rng(shape).integers(-2, 3, shape)


@pytest.mark.parametrize("dtype", ["int8", "bfloat16", "float32"])
def test_a_store_stops_at_the_last_column(device, dtype):
    module = device.load(MATMUL + "kernel fill(c):\n    store(c, (0, bid(0)), ones((64, 128), c.dtype))")
    factors = "int8" if dtype == "int8" else "bfloat16"
    for columns in (466, 464, 511):
        a, b, whole = integers(64, 32), integers(32, 512), encode(np.full((65, 512), 99), dtype)
        expected = decode(whole)
        expected[:64, :columns] = (a @ b)[:, :columns]
        module.k(encode(a, factors), encode(b, factors), whole[:64, :columns], 64, 128, 32)
        assert_array_equal(decode(whole), expected)
        expected[:64, :columns] = 1
        module.fill(whole[:64, :columns], grid=4)
        assert_array_equal(decode(whole), expected)


@pytest.mark.parametrize(("dtype", "widths"), [("bfloat16", (511, 510, 508)), ("int8", (511, 510, 508, 504))])
def test_rows_that_are_not_aligned(device, dtype, widths):
    kernel = device.load(MATMUL).k
    for width in (512, *widths):
        a, b, c = integers(70, width), integers(width, width - 448), np.zeros((70, width - 448), np.float32)
        kernel(encode(a, dtype), encode(b, dtype), c, 64, 64, 64)
        assert_array_equal(c, a @ b, str(width))


@pytest.mark.parametrize(
    ("m", "n", "k", "tile"), [(8, 8, 8, (8, 8, 8)), (16, 104, 24, (16, 128, 8)), (64, 64, 24, (64,) * 3)]
)
def test_float32_keeps_its_digits(write, run, tmp_path, m, n, k, tile):
    a, b = integers(m, k) * 4097 + 1, integers(k, n)
    for name, array in {"a": np.float32(a), "b": np.float32(b), "c": a @ b}.items():
        np.save(tmp_path / name, array)
    write(MATMUL)
    sizes = "M={} N={} K={}".format(*tile)
    run(f"a=a.npy b=b.npy c=float32[{m},{n}] {sizes} --expect c=c.npy")
    run(f"a=a.npy[:,:0] b=b.npy[:0] c=float32[{m},{n}]:nan {sizes} --expect c=float32[{m},{n}]")


@pytest.mark.parametrize("depth", [136, 135])
@pytest.mark.parametrize(
    ("load", "padding"),
    [
        ("load(a, (0, k), (64, 64), padding_mode=PaddingMode.NAN)", np.nan),
        ("a.tiled_view((64, 64), padding_mode=PaddingMode.POS_INF).load((0, k))", np.inf),
        ("gather(a, (i[:, None], k * 64 + i[None, :]), padding_value=2)", 2),
        ("gather(wide, (i[:, None], k * 64 + i[None, :]), mask=k * 64 + i < a.shape[1], padding_value=float16(n))", 4),
    ],
)
def test_padding_survives_a_pipeline(device, load, padding, depth):
    wide, b, c = np.float16(integers(64, 256)), np.float16(integers(256, 64) % 2 + 1), np.zeros((64, 64), np.float32)
    device.load(f"""
kernel k(a, wide, b, c, n):
    i, acc = arange(64, dtype=int32), zeros((64, 64), float32)
    for k in range(n):
        acc = mma({load}, load(b, (k, 0), (64, 64)), acc)
    store(c, (0, 0), acc)
""").k(wide[:, :depth], wide, b, c, 4)
    assert_array_equal(c, np.float32(np.where(np.arange(256) < depth, wide, padding)) @ b)


@pytest.mark.parametrize("stages", [1, 2, 3, 4])
def test_every_phase_of_a_persistent_loop(device, stages):
    """Each tile of the result has a trip count of its own, so a ring is left in every state for the next."""
    most = 2 * stages + 1
    counts = np.int32([*range(most + 1), 0, 0, *range(most, -1, -1)])
    a, b = integers(64 * len(counts), 32 * most), integers(32 * most, 64)
    kernel = device.load("""
kernel k(a, b, c, counts):
    for tile in range(bid(0), counts.shape[0], num_blocks(0)):
        acc = zeros((64, 64), float32)
        for k in range(load(counts, tile, ())):
            acc = mma(load(a, (tile, k), (64, 32)), load(b, (k, 0), (32, 64)), acc)
        store(c, (tile, 0), acc)
""").k
    for blocks, used in [(1, counts), (3, counts), *((2, np.full_like(counts[:5], n)) for n in range(most + 1))]:
        c = np.full((64 * len(used), 64), np.nan, np.float32)
        kernel(np.float16(a), np.float16(b), c, used, grid=blocks, num_stages=stages)
        assert_array_equal(c, np.float32(a[: len(c)] * (np.arange(32 * most) < 32 * used.repeat(64)[:, None])) @ b)


@pytest.mark.parametrize(
    "update",
    [
        "store(same, (0, k + d), load(a, (0, k + d), (64, 64)) + 1)",
        "scatter(same, (i[:, None], (k + d) * 64 + 63 - i), 3)",
        "atomic_add(a, (i[:, None], (k + d) * 64 + i), 1, memory_order=MemoryOrder.RELAXED)",
        "same.tiled_view((64, 64)).atomic_store_add((0, k + d), ones((64, 64), float16))",
    ],
)
def test_a_load_waits_for_an_earlier_iterations_write(device, update):
    kernel = device.load(f"""
kernel k(a, same, b, c, d):
    i, acc = arange(64, dtype=int32), zeros((64, 64), float32)
    for k in range(5):
        acc = mma(load(a, (0, k), (64, 64)), load(b, (k, 0), (64, 64)), acc)
        {update}
    store(c, (0, 0), acc)
""").k
    for distance in (0, 1, 3):
        start, b, c = integers(64, 320), integers(320, 64), np.zeros((64, 64), np.float32)
        a, final = np.float16(start), start.copy()
        final[:, 64 * distance :] = 3 if "scatter" in update else start[:, 64 * distance :] + 1
        kernel(a, a, np.float16(b), c, distance)
        assert_array_equal(a, final)
        assert_array_equal(c, (final if distance else start) @ b)


@pytest.mark.parametrize("tile", [(128, 128, 128), (128, 128, 256), (128, 256, 1024)], ids=["two fit", "one", "none"])
def test_more_stages_than_shared_memory_holds(device, tile):
    a, b, c = integers(128, 1096), integers(1096, 128), np.zeros((128, 128), np.float32)
    device.load(MATMUL).k(np.float16(a), np.float16(b), c, *tile, num_stages=4)
    assert_array_equal(c, np.float32(a) @ np.float32(b))


@pytest.mark.devices("emu", "cuda")
def test_tiles_that_cannot_fit(write, run):
    write("""
        kernel k(a, b, c, n, COUNT: Constant):
            kept = tuple(load(a, (i, 0), (32, 32)) for i in range(COUNT))
            acc = zeros((32, 32), float32)
            for k in range(n):
                y = load(b, (0, k), (32, 32))
                for x in kept:
                    acc = mma(x, y, acc)
            store(c, (0, 0), acc)
    """)
    arguments = "a=float16[8192,32]:1 b=float16[32,64]:1 c=float32[32,32] n=2"
    error = run(f"{arguments} COUNT=130", status=1).err
    assert "shared memory" in error and "among them this float16[32,32]" in error and "kept = tuple" in error
    run(f"{arguments} COUNT=4 --expect c=float32[32,32]:256")
