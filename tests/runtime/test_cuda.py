"""The CUDA device: against cuda.h, against a mock driver, and beside the CUDA runtime on a GPU."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.ptxas import assemble
from harness.sanitizers import preloaded
from harness.tools import build_program, run_program
from harness.tree import SOURCE

HERE = Path(__file__).parent
NVCC = shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")
needs_toolkit = pytest.mark.skipif(not NVCC, reason="no CUDA toolkit")
FUNCTIONS = re.findall(r'X\((cu\w+), "(\w*)"', (SOURCE / "runtime/device/cuda/api.h").read_text())
ADD = ("kernels.add", "x=float32[8]", "y=float32[8]", "out=float32[8]")

STRUCTS = ("CUmemLocation", "CUmemPoolProps", "CUlaunchAttribute", "CUlaunchConfig")
# Each is one of our own declarations, then cuda.h's.
LAYOUTS = [
    *((f"{f}({t})",) * 2 for f in ("sizeof", "_Alignof") for t in STRUCTS),
    ("sizeof(CUtensorMap)", "sizeof(CUtensorMap)"),
    ("_Alignof(CUtensorMap) >= 128", "_Alignof(CUtensorMap) <= 128"),
    ("sizeof(CUresult) + sizeof(CUjit_option) + sizeof(CUdeviceptr)",) * 2,
    ("offsetof(CUmemLocation, id)", "offsetof(CUmemLocation, id)"),
    ("offsetof(CUmemPoolProps, location)", "offsetof(CUmemPoolProps, location)"),
    ("offsetof(CUlaunchAttribute, value)", "offsetof(CUlaunchAttribute, value.programmaticStreamSerializationAllowed)"),
    ("offsetof(CUlaunchConfig, block)", "offsetof(CUlaunchConfig, blockDimX)"),
    ("offsetof(CUlaunchConfig, shared_bytes)", "offsetof(CUlaunchConfig, sharedMemBytes)"),
    ("offsetof(CUlaunchConfig, stream)", "offsetof(CUlaunchConfig, hStream)"),
    ("offsetof(CUlaunchConfig, attributes)", "offsetof(CUlaunchConfig, attrs)"),
    ("offsetof(CUlaunchConfig, attribute_count)", "offsetof(CUlaunchConfig, numAttrs)"),
    ("2", "(CU_STREAM_LEGACY < CU_STREAM_PER_THREAD) * (size_t)CU_STREAM_PER_THREAD"),
]  # fmt: skip


def first_on_path(folder):
    return ":".join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))


def printed_values(folder, compiler, head, expressions):
    lines = "".join(f'printf("%zu\\n", (size_t)({expression}));\n' for expression in expressions)
    (folder / "values.c").write_text(f"#include <stddef.h>\n#include <stdio.h>\n{head}\nint main(void) {{ {lines} }}")
    subprocess.run([*compiler, "-I", SOURCE, "values.c", "-o", "values"], cwd=folder, check=True)
    return subprocess.check_output([folder / "values"], text=True).split()


@needs_toolkit
def test_declarations_agree_with_the_toolkit(tmp_path):
    checks = """
        #include <cudaTypedefs.h>
        #include "runtime/device/cuda/api.h"
        #define SAME_TYPE(name, suffix, version, parameters) \\
            _Static_assert(__builtin_types_compatible_p(PFN_##name##_v##version, CUresult (*) parameters), #name);
        #define SAME_VALUE(name, value) _Static_assert(name == value, #name);
        CUDA_FUNCTIONS(SAME_TYPE)
        CUDA_CONSTANTS(SAME_VALUE)
    """
    ours, theirs = zip(*LAYOUTS, strict=True)
    expected = printed_values(tmp_path, [NVCC, "-cudart=none"], checks, theirs)
    assert printed_values(tmp_path, ["cc"], '#include "runtime/device/cuda/driver.h"', ours) == expected


@needs_toolkit
def test_symbols_are_those_of_their_signatures():
    """A function's nth signature has the suffix _vn, the first one none."""
    header = (Path(NVCC).resolve().parents[1] / "include/cudaTypedefs.h").read_text()
    ours = re.findall(r'X\((cu\w+), "(\w*)", (\d+)', (SOURCE / "runtime/device/cuda/api.h").read_text())
    assert len(ours) == len(FUNCTIONS) > 40
    for name, suffix, version in ours:
        versions = sorted({int(found) for found in re.findall(rf"\*PFN_{name}_v(\d+)\)", header)})
        place = versions.index(int(version))
        assert suffix == (f"_v{place + 1}" if place else "") or name == "cuStreamDestroy", name


@needs_toolkit
def test_the_kernel_that_uploads_lists_assembles(tmp_path):
    lines = re.findall(r'"(.*)\\n"', (SOURCE / "runtime/device/cuda/memory.c").read_text())
    (tmp_path / "upload.ptx").write_text("\n".join(lines))
    report = subprocess.run(
        [Path(NVCC).with_name("ptxas"), "-v", "-arch=sm_90", "upload.ptx"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "'tile_upload'" in report.stderr


def build_mock(folder, without=None):
    source = (HERE / "mock_cuda.c").read_text()
    symbols = [name + suffix for name, suffix in FUNCTIONS if name != without]
    source = source.replace(f"CUresult {without}(", f"CUresult lost_{without}(")
    rest = [f'CUresult {s}(void) {{ return outcome("{s}"); }}\n' for s in symbols if f"CUresult {s}(" not in source]
    (folder / "mock.c").write_text(source + "".join(rest))
    subprocess.run(["cc", "-shared", "-fPIC", "-I", SOURCE, "mock.c", "-o", "libcuda.so.1"], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def mock(tmp_path_factory):
    return build_mock(tmp_path_factory.mktemp("mock"))


@pytest.fixture
def mocked(tree, mock, tmp_path):
    def run(*arguments, folder=mock, **env):
        env = {
            "LD_LIBRARY_PATH": first_on_path(folder),
            "TILE_CACHE_DIR": str(tmp_path / "cache"),
            "TILE_DEVICE": "cuda",
            **env,
        }
        result = run_program(tree.bin / "tilerun", *arguments, env=env)
        assert "left pushed" not in result.err
        return result

    return run


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"MOCK_VERSION": "12020"}, "too old: it supports CUDA 12.2, and 12.3"),
        ({"MOCK_FAIL": "cuInit:100"}, "cannot start the CUDA driver: mock failure"),
        ({"MOCK_FAIL": "cuInit:101"}, "cannot start the CUDA driver: mock failure"),
        ({"MOCK_SM": "75"}, "is sm_75, but sm_80 or later is needed"),
        ({"TILE_DEVICE": "cuda:2"}, "there is no cuda:2: this machine has 2 GPUs"),
        ({"MOCK_FAIL": "cuDevicePrimaryCtxRetain:2"}, "out of memory"),
        ({"MOCK_FAIL": "cuMemAlloc_v2:2"}, "bytes: out of memory"),
        ({"MOCK_FAIL": "cuLibraryLoadData:222"}, "PTX 8.0 needs CUDA 12.0"),
        ({"MOCK_FAIL": "cuLibraryLoadData:218"}, "the assembler's\nremarks"),
        ({"MOCK_FAIL": "cuLaunchKernel:701"}, "cannot launch the kernel"),
        ({"MOCK_FAIL": "cuStreamSynchronize:700"}, "mock failure"),
    ],
)
def test_failures_name_their_cause(mocked, env, message):
    result = mocked(*ADD, **env)
    assert result.status == 1
    assert message in result.err


def test_a_driver_that_lacks_a_function(mocked, tmp_path):
    assert "lacks cuMemFreeAsync" in mocked(*ADD, folder=build_mock(tmp_path, without="cuMemFreeAsync")).err


def test_auto_falls_back_on_the_cpu(mocked):
    result = mocked(*ADD, "--expect", "out=float32[8]", TILE_DEVICE="auto", MOCK_VERSION="11080")
    assert (result.status, result.err) == (0, "")


def test_the_target_and_the_gpu(mocked):
    assert "load .target sm_86\n" in mocked(*ADD, MOCK_SM="86").err
    assert "is sm_120, and cannot run code for sm_90a" in mocked(*ADD, "--target", "sm_90a", MOCK_SM="120").err
    assert "on GPU 1\n" in mocked(*ADD, TILE_DEVICE="cuda:1").err
    assert ": remarks\n" in mocked(*ADD, TILE_LOG="1").err


def test_a_large_grid_goes_in_pieces(mocked):
    launches = re.findall("launch (.*) on", mocked(*ADD, "--grid", "2,65540,3").err)
    assert launches == ["2,65535,3 from 0,0,0", "2,5,3 from 0,65535,0"]


def test_tensor_maps(mocked):
    result = mocked("kernels.matmul", "a=float16[200,72]", "b=float16[72,136]", "c=float16[200,136]")
    assert result.status == 0
    assert "type 1, rank 2, extents 72,200, stride 144\n" in result.err
    assert "type 1, rank 2, extents 136,72, stride 272\n" in result.err


@pytest.fixture(scope="module")
def unsynchronized(tree, tmp_path_factory):
    return build_program(tree, (HERE / "unsynchronized.c").read_text(), tmp_path_factory.mktemp("program"))


@pytest.mark.parametrize(
    ("failing", "steps", "outcomes"),
    [
        (1, "a p p", "ok assert ok"),
        (4, "a a a a a a", "ok ok ok ok assert ok"),
        (1, "a check check wait", "ok assert ok ok"),
        (1, "a wait p", "ok assert ok"),
        (1, "a capture capture p", "ok ok ok assert"),
        (0, "a p check wait", "ok ok ok ok"),
        (70, "new " * 70 + "sleep p p", "ok " * 71 + "assert ok"),
    ],
    ids=["another kernel", "warm", "check", "wait", "capture", "no failure", "many kernels"],
)
def test_a_later_call_reports_a_failed_assert(unsynchronized, mock, failing, steps, outcomes):
    env = {"LD_LIBRARY_PATH": first_on_path(mock), "MOCK_ASSERT": str(failing)}
    result = run_program(unsynchronized, *steps.split(), env=env)
    assert result.out.split() == outcomes.split(), result.err
    assert ("<string>:2:5: error: " in result.err) == bool(failing)
    pairs = zip(steps.split(), outcomes.split(), strict=True)
    queued = [step for step, outcome in pairs if outcome == "ok" and step in {"a", "new", "p", "capture"}]
    assert result.err.count("mock: launch") == len(queued)


CAPTURING = r"""
#include <stdio.h>
#include <tile.h>

int main(void)
{
    static const char source[] = "@tune(N=(4,))\n@grid(n // N)\n"
                                 "kernel k(n: int, N: Constant[int] = 2):\n    assert n > 0\n";
    tile_device *device;
    tile_module *module;
    tile_arg n = tile_int(28);
    if (tile_device_open("cuda", NULL, &device, NULL) ||
        tile_module_load_data(device, source, strlen(source), NULL, &module, NULL) ||
        tile_tune(tile_module_kernel_at(module, 0), tile_default_grid(), &n, 1, NULL, NULL, NULL))
        return 1;
    for (const char *stream = "44464"; *stream; stream++) {
        tile_launch_opts opts = { .size = sizeof opts, .stream = (void *)(size_t)(*stream - '0') };
        if (tile_launch(tile_module_kernel_at(module, 0), tile_default_grid(), &n, 1, &opts, NULL))
            return 1;
    }
    tile_module_free(module);
    tile_device_close(device);
}
"""


def test_a_capture_uses_a_winner_only_once_it_has_been_tried(tree, mock, tmp_path):
    env = {"LD_LIBRARY_PATH": first_on_path(mock), "MOCK_ASSERT": "1", "TILE_CACHE_DIR": str(tmp_path / "cache")}
    result = run_program(build_program(tree, CAPTURING, tmp_path), env=env)  # the defaults fail, so the candidate wins
    assert result.status == 0, result.err
    assert re.findall(r"launch (\d+),.*\n(?:.* shared\n)?mock: in stream 4", result.err) == ["14", "14", "14", "7"]


def test_a_warm_start_loads_no_llvm(mocked):
    cold, warm = (mocked(*ADD, "--stats", LD_DEBUG="files").err for _ in range(2))
    assert "compiled=1 disk_hits=0" in cold
    assert "libLLVM" in cold
    assert "compiled=0 disk_hits=1" in warm
    assert "libLLVM" not in warm


@pytest.mark.parametrize(("sm", "target"), [("90", "sm_90a"), ("89", "sm_80"), ("120", "sm_80")])
def test_a_bundle_needs_only_the_driver(mocked, sm, target):
    result = mocked(HERE / "version1.tileb", "x=int32[1000]", MOCK_SM=sm, LD_DEBUG="files")
    assert f"load .target {target}\n" in result.err
    assert "launch 4,1,1" in result.err
    assert "tile-codegen" not in result.err


def test_an_operation_and_its_backward_need_only_the_driver(mocked, tilec, tmp_path):
    bundle, arguments = tmp_path / "ops.tileb", ("x=bfloat16[70,64]", "w=bfloat16[64]")
    made = tilec("ops", "rms_norm", "x=bfloat16[:,64]", arguments[1], "--target=sm_80", "--emit=bundle", "-o", bundle)
    assert made.status == 0, made.err
    for call, launches in [(["rms_norm"], 1), (["rms_norm_backward", "grad=bfloat16[70,64]"], 2)]:
        result = mocked(bundle, *call, *arguments, LD_DEBUG="files")
        assert (result.status, len(re.findall(r"launch \d", result.err))) == (0, launches), result.err[-500:]
        assert "tile-codegen" not in result.err


PRODUCT = ("a=float16[2048,512]", "b=float16[512,2048]", "c=float16[2048,2048]")


def shared_kib(mocked, sm, *arguments):
    result = mocked(*arguments, MOCK_SM=str(sm))
    assert result.status == 0, result.err
    return int(re.search(r"(\d+) bytes shared", result.err)[1]) / 1024


@pytest.mark.parametrize(("target", "roomy"), [("sm_90a", 80), ("sm_80", 80), ("sm_90", 100)])
def test_a_bundle_fits_the_shared_memory_of_each_later_gpu(mocked, tilec, tmp_path, target, roomy):
    bundle = tmp_path / "product.tileb"
    assert tilec("kernels.matmul", *PRODUCT, "--target", target, "--emit=bundle", "-o", bundle).status == 0
    assert shared_kib(mocked, roomy, bundle, *PRODUCT) > 99
    for sm in (86, 89, 120):
        assert sm < roomy or 48 < shared_kib(mocked, sm, bundle, *PRODUCT) <= 99


def test_source_for_an_older_target_fits_the_gpu_at_hand(mocked):
    a100, small, again = (shared_kib(mocked, sm, "kernels.matmul", *PRODUCT, "--target=sm_80") for sm in (80, 89, 80))
    assert small <= 99 < a100 == again


def test_a_bundle_that_cannot_fit_says_so(mocked):
    result = mocked(HERE / "version1_gpu.tileb", "product", *PRODUCT[:2], "c=float32[2048,2048]", MOCK_KIB="8")
    assert "KiB of shared memory, and Mock 0 has 8; make the bundle again" in result.err


PREFETCH = """
#include <stdio.h>
#include <tile.h>
int main(void)
{
    tile_device *device;
    tile_error err;
    if (tile_device_open("cuda", NULL, &device, &err))
        return 1;
    for (size_t stream = 0; stream <= 5; stream += 5)
        puts(tile_prefetch(device, &err, 8, 0, (void *)stream, &err) ? err.message : "done");
    tile_device_close(device);
}
"""


def test_prefetch_is_advice_that_a_gpu_need_not_take(tree, mock, tmp_path):
    program = build_program(tree, PREFETCH, tmp_path)
    for code, outcome in [(101, "done"), (1, "only managed memory can be): mock failure")]:
        env = {"LD_LIBRARY_PATH": first_on_path(mock), "MOCK_FAIL": f"cuMemPrefetchAsync_v2:{code}"}
        ours, foreign = run_program(program, env=env).out.splitlines()
        assert outcome in ours and "the stream belongs to another GPU" in foreign


def test_version_one_keeps_its_launch_plans(mocked):
    arguments = "product", "a=float16[400,72]", "b=float16[72,136]", "c=float32[400,136]"
    log = mocked(HERE / "version1_gpu.tileb", *arguments).err
    assert "type 1, rank 2, extents 72,400, stride 144\n" in log
    assert "launch 10,1,1" in log  # persistent, on the mock's ten multiprocessors


@pytest.mark.devices("cuda")
def test_version_one_runs(place, tilerun):
    arguments = (HERE / "version1.tileb", "x=int32[1000]", "--device", "cuda", "--target", place.target)
    assert tilerun(*arguments, "--expect", "x=int32[1000]:256").status == 0
    assert "version1.tile:8:5: error: " in tilerun(*arguments, "by=0").err


STAGED = """
kernel copy(x, out):
    store(out, 0, load(x, 0, 4))

host def staged(x):
    a = empty((64 * multiprocessors(),), float32)
    copy(x, a)
    b = zeros((64,), float32)
    copy(a, b)
    c, out = empty_like(a), empty_like(x)
    copy(b, c)
    copy(c, out)
    return out
"""


@pytest.fixture
def staged(mocked, tmp_path):
    (tmp_path / "staged.tile").write_text(STAGED)
    return lambda *options, **env: mocked(tmp_path / "staged.tile", "x=float32[4]", *options, **env)


def test_a_host_function_borrows_once_for_its_temporaries(staged):
    result = staged("--repeat", "2", TILE_DEVICE="cuda:1")
    assert result.status == 0 and result.err.count("mock: pool on GPU 1\nmock: the pool keeps its memory\n") == 1
    assert re.findall(r"borrow (\d+)", result.err) == ["16", str(256 * 10 + 256)] * 2  # c takes the place of a
    steps = re.findall(r"mock: (borrow|launch|set 256|give back)", result.err)
    assert steps == ["borrow", "borrow", "launch", "set 256", *["launch"] * 3, "give back", "give back"] * 2


@pytest.mark.parametrize(
    ("failing", "message"),
    [
        ("cuMemPoolCreate:2", "cannot allocate 16 bytes: out of memory"),
        ("cuMemAllocFromPoolAsync:2", "cannot allocate 16 bytes: out of memory"),
        ("cuMemsetD8Async:700", "cannot zero an array"),
        ("cuLaunchKernel:701", "staged.tile:7:5: note: in this launch of 'copy'"),
    ],
)
def test_a_host_function_that_fails_gives_all_back(staged, failing, message):
    result = staged(MOCK_FAIL=failing)
    assert result.status == 1 and message in result.err
    assert result.err.count("mock: borrow") == result.err.count("mock: give back")


def build_with_nvcc(tree, source, program, *options):
    library = tree.library.parent
    link = [f"-L{library}", "-ltile", "-Xlinker", f"-rpath={library}", "-lcuda"]
    subprocess.run([NVCC, source, f"-I{tree.include}", *link, *options, "-o", program], check=True)
    return program


PROGRAMS = [(HERE / "citizen.cu", "done\n"), (SOURCE / "examples/graph.cpp", "Fibonacci number 20 is 6765\n")]


@needs_toolkit
@pytest.mark.parametrize("source", [source for source, _ in PROGRAMS], ids=lambda source: source.name)
def test_programs_for_the_gpu_compile(tree, tmp_path, source):
    assert build_with_nvcc(tree, source, tmp_path / "program.o", "-c", "-Xcompiler=-Wall,-Werror").exists()


@needs_toolkit
@pytest.mark.devices("cuda:sm_90a")
@pytest.mark.parametrize(("source", "ending"), PROGRAMS, ids=["citizen", "graph"])
def test_beside_the_cuda_runtime(place, tree, tmp_path, source, ending):
    result = run_program(build_with_nvcc(tree, source, tmp_path / "program"))
    assert result.out.endswith(ending), result.out + result.err


def test_a_stored_race_is_fenced_on_loading(mocked):
    bundle = HERE / "version1_race.tileb"
    assert not re.search(rb"fence.proxy.async.*\n.*mbarrier\.arrive", bundle.read_bytes())
    result = mocked(bundle, "a=float16[64,128]", "b=float16[128,64]", "c=float32[64,64]", MOCK_SHOW_PTX="1")
    ptx = result.err[result.err.index(".version") : result.err.rindex("}") + 1]
    releases = re.findall(r"(.*)\n.*mbarrier\.arrive\.shared", ptx)
    assert "sm_90a" in ptx and "ldmatrix" in ptx
    assert releases and set(releases) == {"\tfence.proxy.async.shared::cta;"}
    assemble(ptx)


def test_stored_code_whose_stages_only_wgmma_reads_is_left_alone(mocked):
    arrays = "a=float16[64,128]", "b=float16[128,64]", "c=float32[64,64]"
    ptx = mocked(HERE / "version1_gpu.tileb", "product", *arrays, MOCK_SHOW_PTX="1").err
    assert ptx[ptx.index(".version") : ptx.rindex("}")].encode() in (HERE / "version1_gpu.tileb").read_bytes()


LAUNCH_EARLY = """
#include "tile.h"
int main(int count, char **words)
{
    tile_device *device;
    tile_module *module;
    tile_kernel *kernel;
    tile_launch_opts opts = { sizeof opts, NULL, 1 };
    tile_arg x = tile_vector((void *)256, TILE_INT32, 4);
    return count != 3 || tile_device_open("cuda", NULL, &device, NULL) ||
           tile_module_load(device, words[1], NULL, &module, NULL) ||
           tile_module_kernel(module, words[2], &kernel, NULL) ||
           tile_launch(kernel, tile_default_grid(), &x, 1, &opts, NULL);
}
"""


def test_only_code_that_waits_starts_early(tree, tilec, mock, tmp_path):
    source, bundle, program = tmp_path / "k.tile", tmp_path / "k.tileb", build_program(tree, LAUNCH_EARLY, tmp_path)
    source.write_text(
        "kernel waits(x):\n    grid_dependency_control_wait()\n    store(x, 0, 1)\n"
        "kernel hurries(x):\n    store(x, 0, 1)\n"
    )
    assert not tilec(source, "waits", "x=int32[:]", "--target", "sm_80", "--emit", "bundle", "-o", bundle).status
    env = {"LD_LIBRARY_PATH": first_on_path(mock), **preloaded()}
    for module, kernel, is_early in [(source, "waits", True), (source, "hurries", False), (bundle, "waits", False)]:
        result = run_program(program, module, kernel, env=env)
        assert (result.status, "launch with 1 attributes" in result.err) == (0, is_early)
