"""tilec's options."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness.ptxas import assemble, find_ptxas
from harness.tools import run_program

SCALE = ["k.tile", "scale", "x=float32[:]", "out=float32[:]"]
needs_ptxas = pytest.mark.skipif(not find_ptxas(), reason="there is no ptxas")


def succeed(result):
    assert result.status == 0, result.out + result.err
    return result.out


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ("--target sm_80", ".target sm_80"),
        ("--target sm_90a --emit ptx", ".target sm_90a"),
        ("--target sm_80 -g", ".loc"),
        ("--emit llvm", "define "),
        ("--emit ir", "store"),
        ("--target cpu", ".text"),
        ("--target sm_80 --explain N=1024", "load"),
    ],
)
def test_formats(tilec, options, text):
    assert text in succeed(tilec(*SCALE, *options.split()))


def test_types_stand_for_values(tilec):
    def ptx(*arguments):
        return succeed(tilec("k.tile", "--target=sm_80", *arguments))

    assert ptx("bump", "x=int64[:]", "by=int64") == ptx("bump", "x=int64[:]", "by=int64(7)")
    assert "ld.global.v4" in ptx("scale", "x=float32[:]", "out=float32[:]", "N=1024").replace(".nc", "")
    assert ".v4" not in ptx("scale", "x=float32[:]:any", "out=float32[:]:any", "N=1024")


def test_a_name_given_twice_may_overlap(tilec, tilerun):
    succeed(tilec("k.tile", "scale", "x=int32[:]", "out=x", "--target=cpu", "--emit=bundle", "-o", "k.tileb"))
    assert succeed(tilerun("k.tileb", "x=int32[4]:1", "out=x", "--print", "x")) == "x = [2, 2, 2, 2]\n"


@needs_ptxas
def test_cubin_and_registers(tilec):
    succeed(tilec(*SCALE, "--emit", "cubin", "-o", "k.cubin"))
    assert Path("k.cubin").read_bytes().startswith(b"\x7fELF")
    assert "ptxas: Used" in succeed(tilec(*SCALE, "--explain"))


def test_function(tilec):
    result = tilec("k.tile", "--function", "plus_one", "v=float16", "--target", "sm_80")
    assemble(succeed(result))
    assert ".func" in result.out and result.err == "plus_one returns float16\n"
    assert tilec("k.tile", "--function", "plus_one", "v=Masked[int64]").err == "plus_one returns Masked[int64]\n"


def test_syntax_only_looks_no_further(tilec):
    Path("a.tile").write_text("kernel k(x):\n    nothing(x)\n")
    assert succeed(tilec("a.tile", "--syntax-only")) == ""
    Path("a.tile").write_text("import nowhere\n")
    assert tilec("a.tile", "--syntax-only").err.startswith("a.tile:1:")
    Path("a.tile").write_text("from core import load, float32, Constant, inf\nfrom core import stoer\n")
    error = tilec("a.tile", "--syntax-only").err
    assert error.startswith("a.tile:2:") and "has no 'stoer'" in error and "'store'" in error


def test_make_rebuilds_when_an_import_changes(tilec):
    Path("my $lib").mkdir()
    helper = Path("my $lib/helper.tile")
    helper.write_text("N = 4\n")
    Path("a.tile").write_text("import helper\nkernel k(x):\n    store(x, 0, zeros(helper.N, int32))\n")
    Path("Makefile").write_text("a.ptx:\n\t@true\ninclude a.d\n")
    succeed(tilec("a.tile", "x=int32[:]", "-I", "my $lib", "-o", "a.ptx", "-MD"))
    assert run_program("make", "-q").status == 0
    os.utime(helper, (0, Path("a.ptx").stat().st_mtime + 1))
    assert run_program("make", "-q").status == 1
    helper.unlink()
    assert run_program("make", "-q").status == 1
    assert Path("a.d").read_text().startswith("a.ptx: a.tile ")


def test_a_suffix_that_belies_the_format_gets_a_warning(tilec):
    assert "add --emit bundle" in tilec("k.tile", "keep", "x=1", "-o", "k.tileb").err
    assert tilec("k.tile", "keep", "x=1", "-o", "k.ptx").err == ""


def test_a_folder_is_not_a_module(tilec):
    assert "as kernels.NAME" in tilec("kernels").err


def test_cache_list_and_clear(tilec, tilerun, tmp_path):
    env = {"TILE_CACHE_DIR": str(tmp_path / "cache")}
    succeed(tilerun("k.tile", "bump", "x=int32[1]", env=env))
    assert "bump" in succeed(tilec("--cache-list", env=env))
    succeed(tilec("--cache-clear", env=env))
    assert "bump" not in succeed(tilec("--cache-list", env=env))


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_instances_as_people_write_them(tilec, tilerun, start, newline):
    lines = [
        "# used by the server",
        "",
        "  scale\tx=int32[ : ]  out=int32[:] N=2 + 2  # why",
        "bump x=int32[:] by=int32",
    ]
    Path("used.txt").write_bytes((start + newline.join(lines)).encode())
    succeed(tilec("k.tile", "--target=cpu", "--instances", "used.txt", "--emit", "bundle", "-o", "k.tileb"))
    assert succeed(tilerun("k.tileb", "scale", "x=int32[8]:1", "out=int32[8]", "--print", "out[7]")) == "out[7] = 2\n"
    assert succeed(tilerun("k.tileb", "bump", "x=int32[4]", "by=3")) == "x = [3, 0, 0, 0]\n"


def test_what_is_recorded_compiles_and_serves_the_same_run(tilec, tilerun):
    runs = [
        ["scale", "x=float32[9]:arange[::-2]", "out=float32[7][1:]", "N=2"],
        ["is_text", "out=int32[]", "a=a #b=c", "b=(1.5, Mode.FAST, 'x y')"],
        ["keep_two", "x=[int8[3], int8[4]]", "y={x:float32@0,tag:int8@4;8}[2,2]"],
        ["keep_two", "x=(1, 2.0)", "y=complex64[]"],
    ]
    outputs = [succeed(tilerun("k.tile", *arguments, env={"TILE_RECORD": "used.txt"})) for arguments in runs]
    succeed(tilec("k.tile", "--target=cpu", "--instances", "used.txt", "--emit", "bundle", "-o", "k.tileb"))
    assert [succeed(tilerun("k.tileb", *arguments)) for arguments in runs] == outputs


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--emit elf", 2, "--emit takes"),
        ("--emit c", 2, "needs -o"),
        ("-MD", 2, "needs -o"),
        ("-MF x", 2, "-MF"),
        ("--target sm_1", 2, "sm_1"),
        ("--target cpu --emit ptx", 2, "needs a GPU target"),
        ("--instances bad.txt", 2, "--emit bundle"),
        ("--instances bad.txt --emit bundle -o b", 1, "bad.txt:2: argument x: an extent is a number"),
        ("--instances wide.txt --emit bundle -o b", 1, "UTF-16"),
        ("-o k.tile", 1, "it is the source file"),
    ],
)
def test_mistakes(tilec, options, status, message):
    Path("bad.txt").write_text("keep x=1\nkeep x=int8[4:,:]\n")
    Path("wide.txt").write_text("keep x=1\n", encoding="utf-16")
    result = tilec(*SCALE, *options.split())
    assert result.status == status and message in result.err


TYPED_KERNEL = """\
kernel größe(out, double: float64, text: Constant, mode: Constant, N: Constant[int] = 1, extra=0):
    bonus = 100 if text == 'a"b\\\\c??/*/' and mode == (1.5, None, float16, -inf) else 0
    store(out, 0, full(N, double + bonus + extra, float64))
"""
TYPED_INSTANCE = "größe out=float64[:]:any double=float64 text='a\"b\\\\c??/*/' mode=(1.5, None, float16, -inf) "
TYPED_HOST = """\
#include "my-ops.h"
#include <stdio.h>
int main(void)
{
    double out[4] = { 0 };
    my_ops_float64_1d all = { out, { 4 }, NULL };
    tile_device *cpu;
    my_ops_module ops;
    tile_error err;
    tile_arg usual = tile_arg_of_kind((tile_kind)0);
    if (tile_device_open("cpu", NULL, &cpu, &err) || my_ops_load(cpu, &ops, &err) ||
        my_ops_launch_grxc3xb6xc3x9fe(&ops, tile_default_grid(), all, 0.5, 2, tile_int(20), NULL, &err) ||
        my_ops_launch_grxc3xb6xc3x9fe(&ops, tile_default_grid(), all, 1.5, 1, usual, NULL, &err))
        return puts(err.message);
    printf("%g %g %g %d\\n", out[0], out[1], out[2],
           my_ops_launch_grxc3xb6xc3x9fe(&ops, tile_default_grid(), all, 0, 4, usual, NULL, NULL) != TILE_OK);
    my_ops_free(&ops);
    tile_device_close(cpu);
    return 0;
}
"""


@pytest.mark.parametrize("language", [["cc", "-std=c99"], ["c++", "-x", "c++"]], ids=["c99", "c++"])
def test_generated_c_is_typed_and_keeps_text_as_text(tilec, tree, language):
    Path("a.tile").write_text(TYPED_KERNEL)
    Path("used.txt").write_text(f"{TYPED_INSTANCE} N=1\n{TYPED_INSTANCE} N=2 extra=int32\n")
    Path("host.c").write_text(TYPED_HOST)
    succeed(tilec("a.tile", "--target=cpu", "--instances=used.txt", "--emit=c", "-o", "my-ops.c"))
    strict = ["-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{tree.include}", "-c"]
    succeed(run_program("cc", "-std=c99", *strict, "my-ops.c"))
    succeed(run_program(*language, *strict, "host.c"))
    succeed(run_program(language[0], "host.o", "my-ops.o", tree.library, f"-Wl,-rpath,{tree.library.parent}"))
    assert succeed(run_program("./a.out")) == "101.5 120.5 0 1\n"


UNTYPED = "kernel k(x, a: float, b, c):\n    store(x, 0, astile((a, b, c, 0), dtype=float64))\n"


def test_generated_c_takes_an_untyped_float_as_a_double(tilec):
    Path("a.tile").write_text(UNTYPED)
    succeed(
        tilec("a.tile", "x=float64[:]", "a=float32", "b=float", "c=float32", "--target=cpu", "--emit=c", "-o", "ops.c")
    )
    assert re.search(r"double a_,\s+double b_,\s+float c_", Path("ops.h").read_text())


def test_a_bundle_takes_floats_as_its_instances_do(tilec, tilerun):
    Path("a.tile").write_text(UNTYPED)
    succeed(tilerun("a.tile", "x=float64[4]", "a=1", "b=0.5", "c=float32(1)", env={"TILE_RECORD": "used.txt"}))
    succeed(tilec("a.tile", "--instances=used.txt", "--target=cpu", "--emit=bundle", "-o", "a.tileb"))
    rounded = "0.10000000149011612"
    for b, kept in [("0.1", "0.1"), ("float32(0.1)", rounded)]:
        printed = succeed(tilerun("a.tileb", "x=float64[4]", "a=0.1", f"b={b}", "c=0.1", "--print", "x"))
        assert printed == f"x = [0.1, {kept}, {rounded}, 0.0]\n"


@pytest.mark.devices("cpu", "cuda")
def test_the_ahead_of_time_example(tree, place):
    shutil.copytree(tree.source / "examples/aot", "aot")
    env = {"PKG_CONFIG_PATH": str(tree.build or tree.library.parent / "pkgconfig"), "TILE_DEVICE": place.kind}
    succeed(run_program("make", "-C", "aot", f"TARGET={place.target}", env=env))
    assert succeed(run_program("aot/saxpy", env=env)) == "y = 10 12 14 ... 2008\n"


def test_passes_shows_a_gather_as_a_tile_load(tilec, tmp_path):
    source = tmp_path / "copy.tile"
    source.write_text("kernel copy(x, y):\n    store(y, 0, gather(x, bid(0) * 64 + arange(64, dtype=int32)))\n")
    result = tilec(source, "x=float32[:]", "y=float32[:]", "--emit", "passes")
    first, *_, last = result.out.split("# after ")[1:]
    assert "iota" in first and "iota" not in last


def test_a_bundle_covers_defaults_that_no_power_of_two_gives(tilec, tilerun, tmp_path):
    source = "kernel mark(x, THIRDS: Constant[bool] = x.shape[0] % 3 == 0):\n    store(x, 0, 1 + THIRDS)\n"
    (tmp_path / "mark.tile").write_text(source)
    succeed(tilec(tmp_path / "mark.tile", "x=int32[:]", "--target=cpu", "--emit=bundle", "-o", tmp_path / "mark.tileb"))
    assert tilerun(tmp_path / "mark.tileb", "x=int32[3]", "--device=cpu", "--print=x").out == "x = [2, 0, 0]\n"


@pytest.mark.parametrize(
    ("options", "blocked"), [(["--emit=c"], "k.h"), (["-MD"], "k.d"), (["--emit=c", "-MD"], "k.d")]
)
def test_no_output_is_replaced_unless_all_can_be(tilec, tmp_path, options, blocked):
    folder = tmp_path / "outputs"
    (folder / blocked).mkdir(parents=True)
    (folder / "k.c").write_text("old")
    result = tilec("kernels.add", "x=float32[:]", "y=float32[:]", "out=float32[:]", *options, "-o", folder / "k.c")
    assert result.status == 1 and f"{blocked}: Is a directory" in result.err
    assert (folder / "k.c").read_text() == "old" and {path.name for path in folder.iterdir()} == {"k.c", blocked}


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("u.d", ["-o", "u.ptx", "-MD"], "it is the source file"),
        ("u.h", ["-o", "u.c", "--emit=c"], "it is the source file"),
        ("u.tile", ["-o", "u.d", "-MD"], "-MD would write over u.d"),
    ],
)
def test_an_implied_output_replaces_no_source_or_output(tilec, tmp_path, source, options, message):
    folder, text = tmp_path / "outputs", "kernel k(): pass\n"
    folder.mkdir()
    (folder / source).write_text(text)
    result = tilec(folder / source, *options, cwd=folder)
    assert result.status and message in result.err
    assert {path.name: path.read_text() for path in folder.iterdir()} == {source: text}


def test_every_hint_can_be_named_at_launch(tilec, run):
    def threads(*hints):
        return re.search(r"\.(?:req|max)ntid (\d+)", succeed(tilec(*SCALE, "--target=sm_80", *hints)))[1]

    assert threads("num_worker_warps=8") == threads("num_warps=8") == "256"
    assert threads("opt_level=3", "num_warps=None") == threads() != "256"
    hints = "num_worker_warps=4 num_stages=2 num_ctas=1 occupancy=2 opt_level=0"
    assert run(f"bump x=int32[1] {hints}").out == "x = [1]\n"
    assert "'num_warps' is given twice" in run("bump x=int32[1] num_warps=4 num_worker_warps=8", status=1).err
    assert "'opt_level' must be an int" in run("bump x=int32[1] opt_level=1.5", status=1).err
    assert "'num_worker_warps'?" in run("bump x=int32[1] num_worker_warp=4", status=1).err


@pytest.mark.parametrize("target", ["sm_88", "sm_101", "sm_110"])
def test_a_gpu_that_llvm_may_not_know_gets_code_that_it_runs(tilec, target):
    ptx = succeed(tilec(*SCALE, "--target", target))
    assert int(target[3:]) - 10 <= int(re.search(r"\.target sm_(\d+)\n", ptx)[1]) <= int(target[3:])
