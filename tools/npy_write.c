#include "tools/npy.h"

#include "tools/files.h"

#include <endian.h>
#include <inttypes.h>

enum { DATA_ALIGNMENT = 64 };

const char *npy_type_code(tile_dtype dtype)
{
    static const char *const codes[] = {
        [TILE_BOOL] = "b1",      [TILE_INT8] = "i1",        [TILE_INT16] = "i2",   [TILE_INT32] = "i4",
        [TILE_INT64] = "i8",     [TILE_UINT8] = "u1",       [TILE_UINT16] = "u2",  [TILE_UINT32] = "u4",
        [TILE_UINT64] = "u8",    [TILE_FLOAT16] = "f2",     [TILE_FLOAT32] = "f4", [TILE_FLOAT64] = "f8",
        [TILE_COMPLEX64] = "c8", [TILE_COMPLEX128] = "c16",
    };
    return dtype < LENGTH(codes) ? codes[dtype] : NULL;
}

/* The dtype that goes in the file. A struct keeps its layout unless a field widens or is out of order. */
static tile_dtype stored_dtype(struct tool *tool, tile_dtype dtype)
{
    const tile_struct *layout = tile_dtype_struct(dtype);
    if (!layout)
        return npy_type_code(dtype) ? dtype : dtype_part(dtype) ? TILE_COMPLEX64 : TILE_FLOAT32;
    tile_field *fields = tool_alloc(tool, layout->nfields, sizeof *fields);
    tile_struct *packed = TOOL_NEW(tool, tile_struct);
    *packed = (tile_struct){ .nfields = layout->nfields, .fields = fields };
    bool kept = true;
    size_t end = 0;
    for (size_t i = 0; i < layout->nfields; i++) {
        const tile_field *field = &layout->fields[i];
        fields[i] = (tile_field){ field->name, stored_dtype(tool, field->dtype), packed->size };
        packed->size += tile_dtype_size(fields[i].dtype);
        kept = kept && fields[i].dtype == field->dtype && field->offset >= end;
        end = field->offset + tile_dtype_size(field->dtype);
    }
    return kept ? dtype : tile_struct_dtype(packed);
}

static void store_elements(struct tool *tool, tile_dtype stored, char *to, tile_dtype dtype, const char *from,
                           int64_t count)
{
    const tile_struct *layout = tile_dtype_struct(dtype), *packed = tile_dtype_struct(stored);
    if (stored == dtype) {
        memcpy(to, from, (size_t)count * tile_dtype_size(dtype));
    } else if (!layout) {
        convert_numbers(tool, stored, to, dtype, from, count);
    } else {
        for (; count > 0; count--, to += packed->size, from += layout->size)
            for (size_t i = 0; i < layout->nfields; i++)
                store_elements(tool, packed->fields[i].dtype, to + packed->fields[i].offset, layout->fields[i].dtype,
                               from + layout->fields[i].offset, 1);
    }
}

static void write_name(FILE *out, const char *name)
{
    fputc('\'', out);
    for (const unsigned char *c = (const unsigned char *)name; *c; c++) {
        if (*c < ' ' || *c == '\'' || *c == '\\')
            fprintf(out, "\\x%02x", *c);
        else
            fputc(*c, out);
    }
    fputc('\'', out);
}

static void write_padding(FILE *out, size_t size)
{
    if (size)
        fprintf(out, "('', '|V%zu'), ", size);
}

static void write_type(FILE *out, tile_dtype dtype)
{
    const tile_struct *layout = tile_dtype_struct(dtype);
    if (!layout) {
        fprintf(out, "'%c%s'", __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>', npy_type_code(dtype));
    } else if (!layout->nfields && layout->name && strpbrk(layout->name, "'\"")) {
        fputs(layout->name, out);
    } else if (!layout->nfields) {
        fprintf(out, "'|V%zu'", layout->size);
    } else {
        size_t end = 0;
        fputc('[', out);
        for (const tile_field *field = layout->fields; field < layout->fields + layout->nfields; field++) {
            write_padding(out, field->offset - end);
            fputc('(', out);
            write_name(out, field->name);
            fputs(", ", out);
            write_type(out, field->dtype);
            fputs("), ", out);
            end = field->offset + tile_dtype_size(field->dtype);
        }
        write_padding(out, layout->size - end);
        fputc(']', out);
    }
}

static tile_buffer describe(struct tool *tool, const struct array *array)
{
    struct memstream *memstream = memstream_open(tool);
    fputs("{'descr': ", memstream->stream);
    write_type(memstream->stream, array->dtype);
    fputs(", 'fortran_order': False, 'shape': (", memstream->stream);
    for (int axis = 0; axis < array->rank; axis++)
        fprintf(memstream->stream, "%s%" PRId64 "%s", axis ? ", " : "", array->shape[axis],
                array->rank == 1 ? "," : "");
    fputs("), }", memstream->stream);
    return memstream_text(tool, memstream);
}

/* In the oldest format that can hold the description. */
static tile_buffer make_header(struct tool *tool, tile_buffer description)
{
    int version = description.size + DATA_ALIGNMENT > UINT16_MAX ? 2 : 1;
    for (size_t i = 0; i < description.size; i++)
        if ((unsigned char)description.data[i] >= 0x80)
            version = 3;
    size_t length_bytes = version == 1 ? 2 : 4, start = strlen(NPY_MAGIC) + 2 + length_bytes;
    size_t length = ((start + description.size) / DATA_ALIGNMENT + 1) * DATA_ALIGNMENT - start;

    struct memstream *memstream = memstream_open(tool);
    fprintf(memstream->stream, NPY_MAGIC "%c%c", version, 0);
    fwrite(&(uint32_t){ htole32(length) }, 1, length_bytes, memstream->stream);
    fprintf(memstream->stream, "%-*s\n", (int)length - 1, description.data);
    return memstream_text(tool, memstream);
}

void npy_write(struct tool *tool, const char *path, const struct array *array)
{
    struct array packed = array_packed(tool, array), stored = packed;
    tile_dtype dtype = stored_dtype(tool, array->dtype);
    if (dtype != array->dtype) {
        stored = array_new(tool, dtype, array->rank, array->shape);
        store_elements(tool, dtype, stored.storage->host, array->dtype, array_nth(&packed, 0), array_count(array));
    }
    tile_buffer parts[] = { make_header(tool, describe(tool, &stored)),
                            { array_nth(&stored, 0), array_bytes(tool, dtype, stored.rank, stored.shape) } };
    file_write(tool, path, parts, LENGTH(parts));
}
