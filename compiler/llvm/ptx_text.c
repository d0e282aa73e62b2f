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
static bool respell_negation(struct text *text, const char *line)
{
    char result[LINE_BYTES], x[LINE_BYTES], y[LINE_BYTES];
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

/* Once the assembler has paired up some float16 arithmetic, it may unpack a word's low half in place of its high one.
 * A shift is safe, and is folded into most uses as well. */
static bool respell_unpacking(struct text *text, const char *line)
{
    char low[LINE_BYTES], high[LINE_BYTES], word[LINE_BYTES];
    if ((sscanf(line, " mov.b32 {%[^,], %[^}]}, %[^;];", low, high, word) != 3 &&
         sscanf(line, " { .reg .b16 tmp; mov.b32 {%[^,], %[^}]}, %[^;];", low, high, word) != 3) ||
        high[0] != '%')
        return false;
    text_printf(text, "\t{ .reg .b32 high; shr.u32 high, %s, 16; cvt.u16.u32 %s, high; }", word, high);
    if (low[0] == '%')
        text_printf(text, " cvt.u16.u32 %s, %s;", low, word);
    return true;
}

static bool respell(struct text *text, const char *start, size_t length)
{
    char line[LINE_BYTES];
    if (length >= sizeof line)
        return false;
    memcpy(line, start, length);
    line[length] = '\0';
    return (strstr(line, ".s16") && respell_negation(text, line)) ||
           (strstr(line, "mov.b32") && respell_unpacking(text, line));
}

static const char *avoid_assembler_faults(struct unit *unit, const char *ptx)
{
    struct text text = { .arena = unit->arena };
    while (*ptx) {
        size_t length = strcspn(ptx, "\n");
        if (!respell(&text, ptx, length))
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
    return avoid_assembler_faults(unit, LLVM_VERSION_MAJOR < 21 ? declare_launch_bounds(unit, ptx) : ptx);
}
