"""Programs that are short of memory, mappings or stack."""

import re
import subprocess

import pytest

from harness.sanitizers import runtimes
from harness.tools import build_program, run_program

HEAD = r"""
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <tile.h>

static tile_error err;
static tile_device *device;
static tile_module *module;
#define OK(call) ((call) == TILE_OK || (printf("%s: %s\n", #call, err.message), exit(1), 0))

static tile_kernel *start(const char *name, const char *target, const char *source)
{
    tile_device_opts options = { .size = sizeof options, .cache_dir = "off", .target = target };
    OK(tile_device_open(name, &options, &device, &err));
    OK(tile_module_load_data(device, source, strlen(source), NULL, &module, &err));
    return tile_module_kernel_at(module, 0);
}

enum { MAPPED, RESIDENT };

static long bytes(int which)
{
    long pages[2];
    FILE *file = fopen("/proc/self/statm", "r");
    fscanf(file, "%ld %ld", &pages[MAPPED], &pages[RESIDENT]);
    fclose(file);
    return pages[which] * 4096;
}

static void allow(long more)
{
    setrlimit(RLIMIT_AS, &(struct rlimit){ more < 0 ? RLIM_INFINITY : bytes(MAPPED) + more, RLIM_INFINITY });
}
"""


@pytest.fixture
def measured(tree, tmp_path):
    if runtimes():
        pytest.skip("a sanitizer changes what memory is used")

    def measured(source, *arguments):
        result = run_program(build_program(tree, HEAD + source, tmp_path), *arguments, env={"MALLOC_ARENA_MAX": "1"})
        assert (result.status, result.err) == (0, ""), result.out
        return result.out

    return measured


EXHAUSTING = r"""
static tile_status compile(tile_kernel *kernel, int length)
{
    tile_arg args[] = { tile_any_array(TILE_FLOAT32, 1, NULL), tile_int(length) };
    return tile_compile(kernel, args, 2, NULL, &err);
}

int main(int argc, char **argv)
{
    tile_kernel *kernel = start("none", argv[1], "kernel k(x, N: Constant[int]):\n"
                                "    for i in static_iter(range(N)):\n"
                                "        store(x, i, load(x, i + 1, 2048) / load(x, i + 2, 2048))\n");
    OK(compile(kernel, 1));
    tile_status status = TILE_ENOMEM;
    for (int round = 0; status == TILE_ENOMEM; round++) {
        allow(round * round << 18);
        status = compile(kernel, 60);
        allow(-1);
        puts(status ? err.message : "compiled");
        OK(compile(kernel, 2 + round));
    }
}
"""


@pytest.mark.parametrize("target", ["cpu", "sm_80"])
def test_running_out_of_memory_anywhere_in_a_compile_is_an_error(measured, target):
    *failures, last = measured(EXHAUSTING, target).splitlines()
    assert set(failures) == {"out of memory"} and last == "compiled"


def test_a_tool_that_has_barely_room_for_llvm_exits_with_one(tree, tmp_path):
    if runtimes():
        pytest.skip("a sanitizer needs terabytes of addresses")
    (tmp_path / "k.tile").write_text("kernel k(x):\n    store(x, 0, load(x, 0, 4) + 1)\n")

    def run(kib):
        line = f"ulimit -v {kib}; MALLOC_ARENA_MAX=1 TILE_CACHE_DIR=off exec $0 k.tile x=int32[4] --device=cpu"
        done = subprocess.run(["sh", "-fc", line, tree.bin / "tilerun"], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stderr
        return done

    low, high = 64 << 10, 2 << 20
    while high - low > 64:  # ends on each side of the least that LLVM's files fit in
        middle = (low + high) // 2
        low, high = (middle, high) if "cannot be loaded" in run(middle).stderr else (low, middle)
    assert "out of memory" in run(high).stderr
    assert run(high + (32 << 10)).stdout == "x = [1, 1, 1, 1]\n"


MANY = r"""
static long mappings(void)
{
    long count = 0;
    FILE *file = fopen("/proc/self/maps", "r");
    for (int c; (c = getc(file)) != EOF;)
        count += c == '\n';
    fclose(file);
    return count;
}

static void launch_each(int first, int end)
{
    for (int i = first; i < end; i++) {
        int32_t x[4] = { 0 };
        tile_arg args[] = { tile_vector(x, TILE_INT32, 4), tile_int(i) };
        OK(tile_launch(tile_module_kernel_at(module, i % 2), tile_default_grid(), args, 2, NULL, &err));
        if (x[3] != (i % 2 ? -i : i))
            exit(2);
    }
}

int main(int argc, char **argv)
{
    start("cpu", NULL, "kernel up(x, N: Constant[int]):\n    store(x, 0, load(x, 0, 4) + N)\n"
          "kernel down(x, N: Constant[int], M: Constant[int] = -N):\n    store(x, 0, load(x, 0, 4) + M)\n");
    launch_each(0, 50);
    long mapped = bytes(MAPPED), resident = bytes(RESIDENT), count = mappings();
    launch_each(50, 550);
    printf("%ld %ld\n", (bytes(MAPPED) - mapped) / 500, (bytes(RESIDENT) - resident) / 500);

    allow(2 << 20); /* room for a compile in a fragmented heap, but for only a third of the instances to come */
    launch_each(550, 1150);
    launch_each(0, 10);
    allow(-1);
    printf("%ld\n", mappings() - count);
}
"""


def test_instances_are_small_and_give_way_when_memory_is_short(measured):
    mapped, resident, mappings = map(int, measured(MANY).split())
    assert mapped < 20_000 and resident < 20_000 and mappings < 50


SMALL_STACK = r"""
static char **words;

static void *work(void *unused)
{
    tile_kernel *kernel = start(words[1], words[2], words[3]);
    int32_t *x, last = 0;
    tile_alloc_opts zeroed = { .size = sizeof zeroed, .zeroed = 1 };
    OK(tile_alloc(device, 64, sizeof *x, &zeroed, (void **)&x, &err));
    tile_arg arg = tile_vector(x, TILE_INT32, 64);
    OK(tile_launch(kernel, tile_default_grid(), &arg, 1, NULL, &err));
    tile_buffer buffer;
    OK(tile_tune(kernel, tile_default_grid(), &arg, 1, NULL, &buffer, &err));
    tile_buffer_free(&buffer);
    OK(tile_launch(kernel, tile_default_grid(), &arg, 1, NULL, &err));
    tile_arg shorter = tile_vector(x, TILE_INT32, 48);
    OK(tile_launch(kernel, tile_default_grid(), &shorter, 1, NULL, &err));

    for (tile_format format = 0; format <= TILE_FORMAT_PASSES; format++) {
        OK(tile_emit(kernel, &arg, 1, format, &buffer, &err));
        tile_buffer_free(&buffer);
    }
    OK(tile_emit_bundle(&(tile_instance){ kernel, &arg, 1 }, 1, &buffer, &err));
    tile_module *bundle;
    OK(tile_module_load_data(device, buffer.data, buffer.size, NULL, &bundle, &err));
    OK(tile_launch(tile_module_kernel_at(bundle, 0), tile_default_grid(), &arg, 1, NULL, &err));
    OK(tile_copy(device, &last, x + 63, sizeof last, NULL, &err));
    printf("%d\n", last);

    arg = tile_named("y", arg);
    tile_launch(kernel, tile_default_grid(), &arg, 1, NULL, &err);
    puts(err.message);
    tile_buffer_free(&buffer);
    tile_free(device, x, NULL);
    tile_module_free(bundle);
    tile_module_free(module);
    tile_device_close(device);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_attr_t attributes;
    pthread_t thread;
    words = argv;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 64 << 10);
    return pthread_create(&thread, &attributes, work, NULL) || pthread_join(thread, NULL);
}
"""


def test_a_thread_with_a_small_stack_can_do_everything(place, tree, tmp_path):
    depth = 100
    for i in range(depth):
        (tmp_path / f"m{i}.tile").write_text(f"from m{i + 1} import ONE\n" if i + 1 < depth else "ONE = 1\n")
    source = "from m0 import ONE\n@tune(N=(16, 32))\n@grid(x.shape[0] // N)\nkernel k(x, N: Constant[int] = 16):\n"
    source += "".join(f"{' ' * i}if bid(0) < {1000 - i}:\n" for i in range(1, depth))
    source += f"{' ' * depth}store(x, bid(0), load(x, bid(0), N) + {'(' * depth}ONE{')' * depth})\n"
    program = build_program(tree, HEAD + SMALL_STACK, tmp_path)
    result = run_program(program, place.kind, place.target, source, env={"TILE_PATH": str(tmp_path)})
    assert result.status == 0 and re.fullmatch("4\n'k' has no parameter 'y'.*\n", result.out), result
