/* One LLVM module under construction, in a context of its own. */
#ifndef TILE_LLVM_UNIT_H
#define TILE_LLVM_UNIT_H

#include "base/map.h"
#include "compiler/job.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>

struct unit {
    struct job *job;
    struct arena *arena;
    const struct host *host; /* what the code is for, unless that is a GPU */
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMValueRef function; /* the one being built */
    LLVMTypeRef void_type, i1, i8, i16, i32, i64, f32, f64, ptr;
    int ptx_version; /* the lowest that serves so far; 80 for PTX 8.0 */

    /* The rest is for this folder alone. */
    const struct ir_op *libdevice_user;
    struct map products; /* see contract.c */
    bool is_huge;        /* see bulk.h */
    LLVMDIBuilderRef debug;
    LLVMMetadataRef debug_scope;
    const char *debug_file;
    LLVMTargetMachineRef machine;
    LLVMMemoryBufferRef output;
    char diagnostic[512];
};

/* The plugin's entry point opens the unit before a generator runs, and closes it however that ends. */
void unit_open(struct unit *unit, struct job *job);
void unit_close(struct unit *unit);
/* Links the math library, runs `passes`, and fills job->code.bytes with the job's output and the plan's ptx_version.
 * The emulator's code gets a few quick passes instead. */
void unit_finish(struct unit *unit, const char *passes);

/* Adds the kernel's function under a name that is safe on every target, which it puts in job->code.entry,
 * and starts its first block. */
void unit_begin_kernel(struct unit *unit, LLVMTypeRef *parameters, unsigned count);
/* The same for an ordinary function, under exactly that symbol. */
void unit_begin_function(struct unit *unit, const char *symbol, LLVMTypeRef type);
/* The end of a block in a function that is left for a while. */
struct unit_place {
    LLVMBasicBlockRef block;
    LLVMMetadataRef location;
};

/* Calls a new private function of the present one's type, and builds in that until unit_return_to. */
struct unit_place unit_call_new_function(struct unit *unit, LLVMValueRef *arguments);
void unit_return_to(struct unit *unit, struct unit_place place);
/* `name` in ASCII letters, digits and underscores, cut short if need be, then `suffix`. */
const char *unit_safe_name(struct unit *unit, const char *name, const char *suffix);
/* Gives the instructions that follow this source line, if the job wants line information. */
void unit_locate(struct unit *unit, struct ir_location location);
void unit_need_ptx(struct unit *unit, int version);
LLVMBasicBlockRef unit_block(struct unit *unit);
/* A stack slot in the function's first block. */
LLVMValueRef unit_alloca(struct unit *unit, LLVMTypeRef type);
/* Calls an intrinsic by its full name, or any other function, declaring it from the arguments' types. */
LLVMValueRef unit_call(struct unit *unit, const char *name, LLVMTypeRef result, const LLVMValueRef *args,
                       unsigned count);

/* The same for a function whose result depends on its arguments alone. */
LLVMValueRef unit_call_pure(struct unit *unit, const char *name, LLVMTypeRef result, const LLVMValueRef *args,
                            unsigned count);
void unit_mark_pure(struct unit *unit, LLVMValueRef call);
/* Gives a function or a call an attribute that takes no value, or a number. */
void unit_attribute(struct unit *unit, LLVMValueRef owner, LLVMAttributeIndex index, const char *name, uint64_t value);

/* Spells the last two arguments of unit_call. */
#define VALUES(...)                                                                                                    \
    (const LLVMValueRef[]){ __VA_ARGS__ }, sizeof((const LLVMValueRef[]){ __VA_ARGS__ }) / sizeof(LLVMValueRef)

#endif
