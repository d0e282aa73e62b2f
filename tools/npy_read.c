#include "tools/npy.h"

#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <stdlib.h>

enum { MAX_HEADER = 1 << 20, MAX_NESTING = 32, MAX_ELEMENT = 1 << 30 };

/* A number within an element whose bytes are in the wrong order. */
struct swap {
    size_t offset, size;
};

/* The header is a Python literal, here in UTF-8. */
struct header {
    struct tool *tool;
    const char *path, *at;
    struct swap *swaps;
    size_t nswaps;
};

static _Noreturn void malformed(const struct header *h, const char *expected)
{
    tool_fail(h->tool, "%s has a damaged header: expected %s", h->path, expected);
}

static char peek(struct header *h)
{
    while (isspace((unsigned char)*h->at))
        h->at++;
    return *h->at;
}

static bool accept(struct header *h, const char *token)
{
    peek(h);
    size_t length = strlen(token);
    if (strncmp(h->at, token, length) != 0)
        return false;
    h->at += length;
    return true;
}

static void expect(struct header *h, const char *token)
{
    if (!accept(h, token))
        malformed(h, tool_format(h->tool, "'%s'", token));
}

/* Steps to the next item of a sequence, or past the `closer` that ends it. */
static bool more(struct header *h, bool first, const char *closer)
{
    if (first || accept(h, ","))
        return !accept(h, closer);
    expect(h, closer);
    return false;
}

static char *put_utf8(char *out, uint32_t code)
{
    int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    *out++ = (char)(trailing ? (0xff80 >> trailing) | (code >> 6 * trailing) : code);
    while (trailing--)
        *out++ = (char)(0x80 | ((code >> 6 * trailing) & 0x3f));
    return out;
}

/* The character that the text after a backslash stands for. */
static uint32_t read_escape(struct header *h)
{
    unsigned char letter = (unsigned char)*h->at++;
    if (letter >= 0x80)
        malformed(h, "an escape");
    size_t ndigits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    if (!ndigits)
        return letter == 'n' ? '\n' : letter == 'r' ? '\r' : letter == 't' ? '\t' : letter;
    if (strspn(h->at, "0123456789abcdefABCDEF") < ndigits)
        malformed(h, "hexadecimal digits");
    h->at += ndigits;
    unsigned long code = strtoul(tool_substring(h->tool, h->at - ndigits, h->at), NULL, 16);
    if (code == 0 || code > 0x10ffff)
        malformed(h, "a character");
    return (uint32_t)code;
}

static const char *read_string(struct header *h)
{
    accept(h, "u");
    char quote = peek(h);
    if (quote != '\'' && quote != '"')
        malformed(h, "a string");
    const char *end = ++h->at;
    for (; *end != quote; end += end[0] == '\\' && end[1] ? 2 : 1)
        if (!*end)
            malformed(h, "a closing quote");
    char *string = tool_alloc(h->tool, (size_t)(end - h->at) + 1, 1), *out = string;
    while (h->at < end) {
        char c = *h->at++;
        if (c == '\\')
            out = put_utf8(out, read_escape(h));
        else
            *out++ = c;
    }
    h->at++;
    return string;
}

/* Returns the rank. */
static int read_shape(struct header *h, int64_t *shape)
{
    int rank = 0;
    for (expect(h, "("); more(h, rank == 0, ")"); rank++) {
        if (rank == TILE_MAX_RANK)
            tool_fail(h->tool, "%s has more than %d axes, which is the limit", h->path, TILE_MAX_RANK);
        if (!isdigit((unsigned char)peek(h)))
            malformed(h, "an extent");
        char *end;
        errno = 0;
        shape[rank] = strtoll(h->at, &end, 10);
        if (errno)
            malformed(h, "an extent that fits 64 bits");
        h->at = end + (*end == 'L'); /* Python 2 marked long integers */
    }
    return rank;
}

static tile_dtype new_struct(struct header *h, tile_struct layout)
{
    if (layout.size > MAX_ELEMENT)
        tool_fail(h->tool, "%s has elements of more than %d bytes", h->path, MAX_ELEMENT);
    return tile_struct_dtype(memcpy(TOOL_NEW(h->tool, tile_struct), &layout, sizeof layout));
}

/* A type that is only carried along, named by the header's text from `start`. */
static tile_dtype opaque(struct header *h, const char *start, size_t size)
{
    return new_struct(h, (tile_struct){ .name = tool_substring(h->tool, start, h->at), .size = size });
}

static void note_swaps(struct header *h, tile_dtype dtype, size_t offset)
{
    size_t size = tile_dtype_size(dtype), part = dtype_part(dtype) ? size / 2 : size;
    for (size_t at = 0; at < size; at += part)
        TOOL_PUSH(h->tool, h->swaps, h->nswaps, ((struct swap){ offset + at, part }));
}

/* ml_dtypes gives two of its types a code of their own, and saves the rest as plain bytes. */
static const char *readable_code(tile_dtype dtype)
{
    return dtype == TILE_FLOAT8_E5M2 ? "f1" : dtype == TILE_COMPLEX32 ? "c4" : npy_type_code(dtype);
}

static tile_dtype read_plain_type(struct header *h, size_t offset)
{
    const char *start = h->at, *code = read_string(h);
    bool swapped = *code == (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '>' : '<');
    code += *code && strchr("<>|=", *code);
    for (tile_dtype dtype = TILE_BOOL; dtype <= TILE_COMPLEX128; dtype++) {
        if (readable_code(dtype) && strcmp(code, readable_code(dtype)) == 0) {
            if (swapped)
                note_swaps(h, dtype, offset);
            return dtype;
        }
    }
    if (*code == 'O')
        tool_fail(h->tool, "%s holds Python objects; save it with a numeric dtype", h->path);
    if (!*code || !strchr("SUVMmfca", *code) || !isdigit((unsigned char)code[1]))
        malformed(h, "a NumPy type such as '<f4'");
    unsigned long count = strtoul(code + 1, NULL, 10);
    return opaque(h, start, *code == 'U' && count <= MAX_ELEMENT ? 4 * count : count);
}

static tile_dtype read_type(struct header *h, size_t offset, int depth);

/* (name, type) or (name, type, shape), where the name may be (title, name). */
static tile_field read_field(struct header *h, size_t offset, int depth)
{
    expect(h, "(");
    bool titled = accept(h, "(");
    tile_field field = { .name = read_string(h) };
    if (titled) {
        expect(h, ",");
        field.name = read_string(h);
        expect(h, ")");
    }
    expect(h, ",");
    peek(h);
    const char *start = h->at;
    size_t nswaps = h->nswaps;
    field.dtype = read_type(h, offset, depth);
    if (more(h, false, ")")) {
        int64_t shape[TILE_MAX_RANK];
        int rank = read_shape(h, shape);
        field.dtype = opaque(h, start, array_bytes(h->tool, field.dtype, rank, shape));
        h->nswaps = nswaps;
        accept(h, ",");
        expect(h, ")");
    }
    return field;
}

static tile_dtype read_type(struct header *h, size_t offset, int depth)
{
    if (!accept(h, "["))
        return read_plain_type(h, offset);
    if (depth == MAX_NESTING)
        tool_fail(h->tool, "%s nests structs more than %d deep", h->path, MAX_NESTING);
    tile_field *fields = NULL;
    size_t nfields = 0, size = 0;
    for (bool first = true; more(h, first, "]"); first = false) {
        tile_field field = read_field(h, offset + size, depth + 1);
        field.offset = size;
        size += tile_dtype_size(field.dtype);
        if (*field.name) /* else it is padding */
            TOOL_PUSH(h->tool, fields, nfields, field);
    }
    return new_struct(h, (tile_struct){ .size = size, .nfields = nfields, .fields = fields });
}

/* Sets the dtype and shape, and returns whether the order is Fortran's. */
static bool read_description(struct header *h, struct array *array)
{
    int fortran = -1;
    array->rank = -1;
    expect(h, "{");
    for (bool first = true; more(h, first, "}"); first = false) {
        const char *key = read_string(h);
        expect(h, ":");
        if (strcmp(key, "descr") == 0 && !array->dtype)
            array->dtype = read_type(h, 0, 0);
        else if (strcmp(key, "shape") == 0)
            array->rank = read_shape(h, array->shape);
        else if (strcmp(key, "fortran_order") != 0)
            malformed(h, "the keys descr, fortran_order and shape");
        else if (!(fortran = accept(h, "True")))
            expect(h, "False");
    }
    if (!array->dtype || array->rank < 0 || fortran < 0)
        malformed(h, "the keys descr, fortran_order and shape");
    if (!tile_dtype_size(array->dtype))
        tool_fail(h->tool, "%s has elements of no bytes", h->path);
    return fortran;
}

static void read_exactly(const struct header *h, FILE *file, void *to, size_t size)
{
    if (fread(to, 1, size, file) == size)
        return;
    if (ferror(file))
        tool_fail(h->tool, "cannot read %s: %s", h->path, strerror(errno));
    tool_fail(h->tool, "%s is cut short", h->path);
}

static const char *from_latin1(struct tool *tool, const char *text)
{
    char *converted = tool_alloc(tool, 2 * strlen(text) + 1, 1);
    for (char *out = converted; *text; text++)
        out = put_utf8(out, (unsigned char)*text);
    return converted;
}

static void read_header_text(struct header *h, FILE *file)
{
    unsigned char magic[sizeof NPY_MAGIC - 1] = { 0 }, version[2];
    uint32_t length = 0;
    if (fread(magic, 1, sizeof magic, file) != sizeof magic || memcmp(magic, NPY_MAGIC, sizeof magic) != 0)
        tool_fail(h->tool, "%s is not a .npy file%s", h->path,
                  memcmp(magic, "PK", 2) == 0 ? " but an archive; save one array, with numpy.save" : "");
    read_exactly(h, file, version, sizeof version);
    if (version[0] < 1 || version[0] > 3)
        tool_fail(h->tool, "%s is in .npy format %d; formats 1 to 3 are known", h->path, version[0]);
    read_exactly(h, file, &length, version[0] == 1 ? 2 : 4);
    size_t size = le32toh(length);
    if (size > MAX_HEADER)
        malformed(h, "at most 1 MiB");
    char *text = tool_alloc(h->tool, size + 1, 1);
    read_exactly(h, file, text, size);
    h->at = version[0] == 3 ? text : from_latin1(h->tool, text);
}

/* Found before the memory is asked for, so that a damaged shape is not reported as a lack of memory. */
static void check_length(const struct header *h, FILE *file, const struct array *array)
{
    size_t needed = array_bytes(h->tool, array->dtype, array->rank, array->shape);
    off_t start = ftello(file);
    if (start < 0 || fseeko(file, 0, SEEK_END))
        return; /* a pipe */
    size_t left = (size_t)(ftello(file) - start);
    if (left < needed)
        tool_fail(h->tool, "%s is cut short: %s takes %zu bytes, and it has %zu", h->path,
                  array_describe(h->tool, array), needed, left);
    fseeko(file, start, SEEK_SET);
}

static void reverse(char *bytes, size_t size)
{
    for (char *low = bytes, *high = bytes + size - 1; low < high; low++, high--) {
        char byte = *low;
        *low = *high;
        *high = byte;
    }
}

struct array npy_read(struct tool *tool, FILE *file, const char *path)
{
    struct header h = { .tool = tool, .path = path };
    read_header_text(&h, file);
    struct array described = { 0 };
    bool fortran = read_description(&h, &described);
    check_length(&h, file, &described);

    if (fortran)
        described = array_transposed(&described);
    struct array array = array_new(tool, described.dtype, described.rank, described.shape);
    read_exactly(&h, file, array.storage->host, array.storage->size);
    for (size_t at = 0; h.nswaps && at < array.storage->size; at += tile_dtype_size(array.dtype))
        for (size_t i = 0; i < h.nswaps; i++)
            reverse(array.storage->host + at + h.swaps[i].offset, h.swaps[i].size);
    return fortran ? array_transposed(&array) : array;
}
