#include "tests/unit/rig.h"

#include "compiler/ir/build.h"
#include "runtime/device/cpu/object.h"
#include "runtime/device/emu/emulator.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COMMAND_NOT_FOUND = 127 };

struct parameters {
    struct launch_header header;
    void *slots[RIG_SLOTS];
};

/* The last kernel that was compiled. */
static struct {
    struct arena arena;
    struct job job;
    struct rig rig;
    tile_error error;
} last;

static bool compile(const struct rig_kernel *kernel, enum target_kind kind)
{
    static jmp_buf unwind;
    arena_free(&last.arena);
    last.arena = (struct arena){ .unwind = &unwind };
    last.job = (struct job){ .kernel = ir_kernel_new(&last.arena, "rig"),
                             .target = { kind, kernel->sm ? kernel->sm : 90, !kernel->sm },
                             .code.plan = kernel->plan };
    struct rig *rig = &last.rig;
    *rig =
        (struct rig){ .hw = { &rig->unit, kind == TARGET_PTX ? &hw_ptx : &hw_emulated }, .options = kernel->options };
    if (!setjmp(unwind)) {
        unit_open(&rig->unit, &last.job);
        HW(begin_kernel, &kernel->plan, sizeof(struct parameters), 0);
        rig->thread = HW(read_register, HW_THREAD);
        kernel->body(rig);
        LLVMBuildRetVoid(rig->unit.builder);
        unit_finish(&rig->unit, "default<O2>");
    }
    unit_close(&last.rig.unit);
    return !last.job.error;
}

const char *rig_emulate(const struct rig_kernel *kernel)
{
    if (!compile(kernel, TARGET_EMULATOR))
        return last.job.error;
    struct host_code loaded;
    ck_assert_msg(object_load(&loaded, &last.job.code, NULL, 0, &last.error) == TILE_OK, "%s", last.error.message);
    struct emu_program program = { (emu_kernel *)loaded.entry, &kernel->plan, last.job.target.sm, kernel->seed };
    int32_t count = kernel->count ? kernel->count : 1;
    struct parameters parameters = { .header = { .grid = { count, 1, 1 }, .count = { count, 1, 1 } } };
    memcpy(parameters.slots, kernel->slots, sizeof parameters.slots);
    tile_status status = emu_run(&program, &parameters.header, &last.error);
    object_unload(&loaded);
    return status == TILE_OK ? "" : last.error.message;
}

static void run_ptxas(const char *ptx, int sm)
{
    FILE *source = tmpfile();
    ck_assert(source && fputs(ptx, source) >= 0 && fflush(source) == 0);
    rewind(source);
    char command[128], said[2048];
    (void)snprintf(command, sizeof command, "ptxas -arch sm_%d%s -o /dev/null - </dev/fd/%d 2>&1", sm ? sm : 90,
                   sm ? "" : "a", fileno(source));
    FILE *ptxas = popen(command, "r");
    ck_assert_ptr_nonnull(ptxas);
    said[fread(said, 1, sizeof said - 1, ptxas)] = '\0';
    int status = pclose(ptxas);
    (void)fclose(source);
    if (!WIFEXITED(status) || WEXITSTATUS(status) != COMMAND_NOT_FOUND)
        ck_assert_msg(status == 0 && !said[0], "ptxas says: %s", said);
}

const char *rig_assemble(const struct rig_kernel *kernel)
{
    if (!compile(kernel, TARGET_PTX))
        return last.job.error;
    if (!getenv("TILE_TEST_NO_PTXAS"))
        run_ptxas(last.job.code.bytes, kernel->sm);
    return last.job.code.bytes;
}

void rig_run(const struct rig_kernel *kernel)
{
    ASSERT_HAS(rig_assemble(kernel), ".entry");
    ck_assert_str_eq(rig_emulate(kernel), "");
}

LLVMBasicBlockRef rig_if(struct rig *rig, LLVMValueRef condition)
{
    LLVMBasicBlockRef then = unit_block(&rig->unit), after = unit_block(&rig->unit);
    LLVMBuildCondBr(rig->unit.builder, condition, then, after);
    LLVMPositionBuilderAtEnd(rig->unit.builder, then);
    return after;
}

LLVMBasicBlockRef rig_end_if(struct rig *rig, LLVMBasicBlockRef after)
{
    LLVMBuildBr(rig->unit.builder, after);
    LLVMPositionBuilderAtEnd(rig->unit.builder, after);
    return NULL;
}

struct rig_loop rig_begin_loop(struct rig *rig, LLVMValueRef first, LLVMValueRef end)
{
    LLVMBasicBlockRef before = LLVMGetInsertBlock(rig->unit.builder);
    struct rig_loop loop = { .head = unit_block(&rig->unit) };
    rig_end_if(rig, loop.head);
    loop.counter = LLVMBuildPhi(rig->unit.builder, rig->unit.i32, "");
    LLVMAddIncoming(loop.counter, &first, &before, 1);
    loop.after = rig_if(rig, TEST(ULT, loop.counter, end));
    return loop;
}

void rig_end_loop(struct rig *rig, struct rig_loop *loop, LLVMValueRef step)
{
    LLVMValueRef next = OP(Add, loop->counter, step);
    LLVMBasicBlockRef latch = LLVMGetInsertBlock(rig->unit.builder);
    LLVMAddIncoming(loop->counter, &next, &latch, 1);
    LLVMBuildBr(rig->unit.builder, loop->head);
    LLVMPositionBuilderAtEnd(rig->unit.builder, loop->after);
    loop->head = NULL;
}

LLVMValueRef rig_affine(struct rig *rig, LLVMValueRef value, int scale, int constant)
{
    return OP(Add, OP(Mul, value, INT(scale)), INT(constant));
}

LLVMValueRef rig_address(struct rig *rig, int slot, LLVMValueRef byte_offset)
{
    LLVMValueRef base = HW(parameter, (int)offsetof(struct parameters, slots) + 8 * slot, rig->unit.i64);
    return OP(Add, base, LLVMBuildZExt(rig->unit.builder, byte_offset, rig->unit.i64, ""));
}

LLVMValueRef rig_load(struct rig *rig, int slot, LLVMValueRef index)
{
    LLVMValueRef word;
    struct hw_access access = { .address = rig_address(rig, slot, rig_affine(rig, index, 4, 0)), .bytes = 4 };
    HW(global_load, &access, &word);
    return word;
}

void rig_store(struct rig *rig, int slot, LLVMValueRef index, LLVMValueRef value)
{
    LLVMValueRef word = LLVMBuildBitCast(rig->unit.builder, value, rig->unit.i32, "");
    struct hw_access access = { .address = rig_address(rig, slot, rig_affine(rig, index, 4, 0)), .bytes = 4 };
    HW(global_store, &access, &word);
}

void rig_mbarrier(struct rig *rig, int offset, int arrivals)
{
    WHEN(TEST(EQ, rig->thread, INT(0)))
        HW(mbarrier_init, INT(offset), arrivals);
    HW(barrier, INT(0), rig->unit.job->code.plan.threads, true);
}

LLVMValueRef rig_descriptor(struct rig *rig, LLVMValueRef offset, int leading, int stride, int swizzle)
{
    uint64_t mode = swizzle == 128 ? 1 : swizzle == 64 ? 2 : swizzle == 32 ? 3 : 0;
    uint64_t fields = (uint64_t)(leading >> 4) << 16 | (uint64_t)(stride >> 4) << 32 | mode << 62;
    LLVMValueRef start = OP(LShr, OP(Add, rig->hw.call->shared_base(&rig->hw), offset), INT(4));
    return OP(Or, LLVMBuildZExt(rig->unit.builder, start, rig->unit.i64, ""),
              LLVMConstInt(rig->unit.i64, fields, false));
}

struct tensor_map_recipe rig_tensor_map(int slot, int element_size, int rows, int columns, int box_rows, int swizzle)
{
    return (struct tensor_map_recipe){ .element_size = element_size,
                                       .rank = 2,
                                       .swizzle = swizzle,
                                       .address = { .slot = slot },
                                       .extents = { { -1, columns }, { -1, rows } },
                                       .strides = { { -1, element_size }, { -1, columns * element_size } },
                                       .box = { (swizzle ? swizzle : 16) / element_size, box_rows } };
}
