#include "compiler/llvm/ptx_text.h"

#include <llvm/Config/llvm-config.h>
#include <stdio.h>
#include <string.h>

enum { LINE_BYTES = 128 };

/* Before version 21, LLVM silently ignores these attributes, so their directives are put into its PTX. */
static const char *declare_launch_bounds(struct unit *unit, const char *ptx)
{
    static const char *const bounds[][2] = { { "nvvm.reqntid", ".reqntid" },
                                             { "nvvm.minctasm", ".minnctapersm" },
                                             { "nvvm.cluster_dim", ".explicitcluster\n.reqnctapercluster" } };
    const char *entry = strstr(ptx, "\n.visible .entry "), *body = entry ? strstr(entry, "\n{") : NULL;
    if (!body)
        return ptx;
    struct text text = { .arena = unit->arena };
    text_append(&text, ptx, body - ptx);
    for (size_t i = 0; i < COUNT_OF(bounds); i++) {
        LLVMAttributeRef bound = LLVMGetStringAttributeAtIndex(unit->function, LLVMAttributeFunctionIndex, bounds[i][0],
                                                               strlen(bounds[i][0]));
        unsigned length = 0;
        const char *value = bound ? LLVMGetStringAttributeValue(bound, &length) : NULL;
        if (value)
            text_printf(&text, "\n%s %.*s", bounds[i][1], (int)length, value);
    }
    text_add(&text, body);
    return text_string(&text);
}

/* CUDA 13.0's assembler negates an int16 in 32 bits and does not wrap it again, so that -32768 gives 32768. It does the
 * same for an absolute value, and for a difference once it finds the first operand to be zero. */
static bool respell_negation(struct text *text, const char *start, size_t length)
{
    char line[LINE_BYTES], result[LINE_BYTES], x[LINE_BYTES], y[LINE_BYTES];
    if (length >= sizeof line || !memmem(start, length, ".s16", strlen(".s16")))
        return false;
    memcpy(line, start, length);
    line[length] = '\0';
    if (sscanf(line, " neg.s16 %[^,], %[^;];", result, x) == 2)
        text_printf(text, "\tmul.lo.s16 %s, %s, -1;", result, x);
    else if (sscanf(line, " sub.s16 %[^,], %[^,], %[^;];", result, x, y) == 3)
        text_printf(text, "\tmad.lo.s16 %s, %s, -1, %s;", result, y, x);
    else if (sscanf(line, " abs.s16 %[^,], %[^;];", result, x) == 2)
        text_printf(text, "\t{ .reg .b32 wide; cvt.s32.s16 wide, %s; abs.s32 wide, wide; cvt.u16.u32 %s, wide; }", x,
                    result);
    else
        return false;
    return true;
}

static const char *respell_negations(struct unit *unit, const char *ptx)
{
    struct text text = { .arena = unit->arena };
    while (*ptx) {
        size_t length = strcspn(ptx, "\n");
        if (!respell_negation(&text, ptx, length))
            text_append(&text, ptx, length);
        ptx += length;
        if (*ptx)
            text_append(&text, ptx++, 1);
    }
    return text_string(&text);
}

const char *ptx_correct(struct unit *unit, char *ptx)
{
    /* Comments may hold paths, and the assembler takes only ASCII. */
    for (char *at = ptx; unit->job->line_info && *at; at++)
        if ((unsigned char)*at > '~')
            *at = '?';
    return respell_negations(unit, LLVM_VERSION_MAJOR < 21 ? declare_launch_bounds(unit, ptx) : ptx);
}
