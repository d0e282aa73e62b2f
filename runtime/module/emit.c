/* An instance as text. */
#include "compiler/ir/print.h"
#include "runtime/host/call.h"
#include "runtime/launch/pack.h"
#include "runtime/module/compile.h"

struct emit_call {
    tile_format format;
    tile_buffer *output;
};

static const char *generate_text(struct pack *pack, tile_format format)
{
    struct task *task = pack->task;
    if (pack->kernel->stored)
        task_fail(task, TILE_EARG, "a bundle holds only finished code; give the source instead");
    struct signature signature = pack_signature(pack);
    struct specialization specialization = compile_specialize(task, pack->kernel, &signature, pack->hints, spec_kernel);
    struct text text = { .arena = &task->arena };
    if (format == TILE_FORMAT_IR) {
        ir_print(&text, specialization.result.kernel);
        return text_string(&text);
    }
    if (format == TILE_FORMAT_EXPLANATION) {
        if (specialization.constants)
            text_printf(&text, "with %s\n", specialization.constants);
        compile_generate(task, &specialization, &(struct job){ .output = OUTPUT_CODE, .explanation = &text });
        return text_string(&text);
    }
    if (format == TILE_FORMAT_PASSES) {
        compile_generate(task, &specialization, &(struct job){ .output = OUTPUT_LLVM, .dump = &text });
        return text_string(&text);
    }
    struct job job = { .output = format == TILE_FORMAT_LLVM ? OUTPUT_LLVM : OUTPUT_ASSEMBLY };
    compile_generate(task, &specialization, &job);
    return arena_string(&task->arena, job.code.bytes, job.code.size);
}

static void emit(struct pack *pack, void *context)
{
    const struct emit_call *call = context;
    bool is_code = call->format == TILE_FORMAT_ASSEMBLY && pack->kernel->module->device->target.kind == TARGET_PTX;
    const char *text = is_code ? pack_instance(pack)->code->code.bytes : generate_text(pack, call->format);
    if (pack->guessed && (is_code || call->format == TILE_FORMAT_EXPLANATION))
        text = arena_printf(&pack->task->arena, "// Any default that depends on an extent takes it to be %d.\n%s",
                            (int)pack->sampler->value, text);
    task_output(pack->task, text, strlen(text), call->output);
}

tile_status tile_emit(tile_kernel *kernel, const tile_arg *args, size_t nargs, tile_format format, tile_buffer *output,
                      tile_error *err)
{
    if (!output || (unsigned)format > TILE_FORMAT_PASSES)
        return FAIL(err, TILE_EARG, "the format is unknown, or there is nowhere to put the output");
    *output = (tile_buffer){ NULL, 0 };
    if (kernel && kernel->info.is_host)
        return host_emit(&(tile_instance){ kernel, args, nargs }, format, output, err);
    return pack_typical(&(tile_instance){ kernel, args, nargs }, emit, &(struct emit_call){ format, output }, err);
}
