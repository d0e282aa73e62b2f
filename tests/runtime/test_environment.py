"""The environment variables, and the host example."""

from harness.tools import run_program

KERNEL = """
enum Mode:
    A
    B

def halve(x):
    return x // 2

kernel k(x, y, n, mode: Constant[Mode] = Mode.A, c: Constant = None):
    store(y, (0, 0), load(x, (0, 0), (2, 2)) + n)
"""


def test_the_host_example(place, tree):
    result = run_program(tree.programs / "examples/host", env={"TILE_DEVICE": place.kind})
    assert result.out.splitlines() == [f"{i} cubed is {i**3}" for i in range(8)]
    assert len((tree.source / "examples/host.c").read_text().splitlines()) <= 25


def test_what_is_recorded_makes_a_bundle_that_fits(tilerun, tilec, tmp_path):
    source, record, bundle = tmp_path / "k.tile", tmp_path / "record", tmp_path / "k.tileb"
    source.write_text(KERNEL)
    launches = [
        ["x=int32[4,8]:arange", "y=int32[4,8]", "n=1"],
        ["x=int32[4,8]:arange", "y=x[1:, ::-3]", "n=int8(1)", "mode=Mode.B", "c=halve"],
        ["x=float32[3,3]:arange", "y=float32[0,5]", "n=0.5", "c=(-0.0, 1e300, 'a \"b\"', float16, uint8(7), 1 - 2j)"],
    ]
    env = {"TILE_RECORD": str(record), "TILE_CACHE_DIR": str(tmp_path / "cache")}
    expected = [tilerun(source, *launch, "--device", "cpu", "--print", "y", env=env).out for launch in launches]
    tilerun(source, *launches[0], "--device", "cpu", env=env)
    lines = record.read_text().splitlines()
    assert lines[0] == lines[3] == "k x=int32[:,:] y=int32[:,:] n=int32 mode=Mode.A c=None"
    assert lines[1].startswith("k x=int32[:,:]:overlap0 y=int32[:,:]:strided:offset:pitched:signed:overlap0 n=int8")

    made = tilec(source, "--instances", record, "--target", "cpu", "--emit", "bundle", "-o", bundle)
    assert made.status == 0, made.err
    for launch, out in zip(launches, expected, strict=True):
        result = tilerun(bundle, *launch, "--device", "cpu", "--print", "y")
        assert (result.status, result.out) == (0, out), result.err


def test_the_log_and_the_search_path(tilerun, tmp_path):
    (tmp_path / "elsewhere.tile").write_text(KERNEL)
    env = {"TILE_LOG": "1", "TILE_PATH": f"/nowhere::{tmp_path}", "TILE_CACHE_DIR": "off", "TILE_DEVICE": "cpu"}
    log = tilerun("elsewhere", "x=int32[2,2]", "y=int32[2,2]", "n=1", "--repeat", "2", env=env).err.splitlines()
    assert log[0] == "tile: k: new instance for its first use"
    assert [word for word in log[1].split() if word.isalpha()][:3] == ["specialize", "compile", "load"]
    assert len(log) == 2


def test_the_default_cache_folder(tilerun, tmp_path):
    env = {"TILE_CACHE_DIR": "", "XDG_CACHE_HOME": str(tmp_path), "TILE_DEVICE": "cpu"}
    assert tilerun("kernels.add", "x=int8[1]", "y=int8[1]", "out=int8[1]", env=env).status == 0
    assert len(list((tmp_path / "tile").iterdir())) == 1
