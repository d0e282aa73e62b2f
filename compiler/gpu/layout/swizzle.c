#include "compiler/gpu/layout/swizzle.h"

enum { CORE_ROWS = 8, WORD_BYTES = 4 };

/* A map under construction, whose bits are given the next offsets in turn. */
struct packing {
    struct linear_map map;
    uint32_t placed, next_offset;
};

static void pack(struct packing *packing, uint32_t index_bits, uint32_t end_offset)
{
    for (uint32_t rest = index_bits & ~packing->placed; rest && packing->next_offset < end_offset; rest &= rest - 1) {
        packing->map.image[log2_of(rest)] = packing->next_offset;
        packing->placed |= lowest_bit(rest);
        packing->next_offset *= 2;
    }
}

struct panels panels_new(int bits, int element_size, uint32_t along, uint32_t next)
{
    struct packing packing = { .map.bits = bits, .next_offset = element_size };
    pack(&packing, along, BANK_ROW_BYTES);
    int width = (int)packing.next_offset;
    pack(&packing, next, UINT32_MAX);
    pack(&packing, low_bits(bits), UINT32_MAX);
    return (struct panels){ packing.map, width };
}

struct panels panels_row_major(int bits, int element_size)
{
    return (struct panels){ panels_new(bits, element_size, low_bits(bits), 0).plain, 0 };
}

uint32_t panels_place(const struct linear_map *plain, uint32_t index)
{
    uint32_t offset = 0;
    for (; index; index &= index - 1)
        offset += plain->image[log2_of(index)];
    return offset;
}

void panels_close_up(struct panels *panels, uint32_t boxes, int bytes, int padded_bytes)
{
    for (; boxes; boxes &= boxes - 1)
        panels->plain.image[log2_of(boxes)] = panels->plain.image[log2_of(boxes)] / padded_bytes * bytes;
}

struct linear_map panels_offsets(const struct panels *panels)
{
    struct linear_map map = panels->plain;
    uint32_t chunks = panels->width > VECTOR_BYTES ? panels->width / VECTOR_BYTES : 1;
    for (int i = 0; i < map.bits; i++)
        map.image[i] ^= map.image[i] / BANK_ROW_BYTES % chunks * VECTOR_BYTES;
    return map;
}

struct linear_map exchange_offsets(const struct layout *from, const struct layout *to, int element_size,
                                   uint32_t skipped)
{
    struct packing packing = { .map.bits = from->bits, .placed = skipped, .next_offset = element_size };
    pack(&packing, layout_register_bits(from) & layout_register_bits(to), VECTOR_BYTES);
    pack(&packing, layout_register_bits(from), WORD_BYTES);
    uint32_t vector = packing.next_offset;

    /* The lanes that are served together must fall in different banks: the writers' do by lying side by side, */
    int together = (int)lesser(LANE_BITS, log2_of(BANK_ROW_BYTES / vector));
    uint32_t readers = map_apply(&to->threads, low_bits(together));
    pack(&packing, map_apply(&from->threads, low_bits(together)), BANK_ROW_BYTES);
    pack(&packing, readers, BANK_ROW_BYTES);
    pack(&packing, low_bits(from->bits), UINT32_MAX);

    /* and each of the readers' that lies further off borrows a bank bit that the others leave unused. */
    uint32_t unused = (BANK_ROW_BYTES - 1) & ~(greater(vector, WORD_BYTES) - 1) & ~map_apply(&packing.map, readers);
    for (; readers && unused; readers &= readers - 1) {
        uint32_t *offset = &packing.map.image[log2_of(readers)];
        if (*offset >= BANK_ROW_BYTES) {
            *offset ^= lowest_bit(unused);
            unused &= unused - 1;
        }
    }
    return packing.map;
}

/* Whether `count` steps along `axis`, starting at a step of `first`, lie `bytes` apart. */
static bool evenly_spaced(const struct linear_map *map, uint32_t axis, uint32_t first, uint32_t count, uint32_t bytes)
{
    for (uint32_t step = 1; step < count; step *= 2) {
        uint32_t index = lowest_bit(axis) * first * step;
        if (!(index & axis) || map_apply(map, index) != bytes * step)
            return false;
    }
    return bytes != 0;
}

bool panels_descriptor_form(const struct panels *panels, int element_size, uint32_t k, uint32_t mn, int mn_extent,
                            struct descriptor_form *form)
{
    const struct linear_map *map = &panels->plain;
    uint32_t width = panels->width, depth = MMA_K_BYTES / element_size, per_row = width / element_size;
    if (width < MMA_K_BYTES)
        return false;
    if (evenly_spaced(map, k, 1, per_row, element_size)) {
        uint32_t stride = mn_extent > CORE_ROWS ? map_apply(map, lowest_bit(mn) * CORE_ROWS) : CORE_ROWS * width;
        *form = (struct descriptor_form){ false, VECTOR_BYTES, stride };
        return evenly_spaced(map, mn, 1, CORE_ROWS, width) &&
               evenly_spaced(map, mn, CORE_ROWS, mn_extent / CORE_ROWS, stride);
    }
    if (element_size != 2 || (uint32_t)mn_extent < per_row || !evenly_spaced(map, mn, 1, per_row, element_size))
        return false;
    uint32_t leading = (uint32_t)mn_extent > per_row ? map_apply(map, lowest_bit(mn) * per_row) : depth * width;
    *form = (struct descriptor_form){ true, leading, CORE_ROWS * width };
    return evenly_spaced(map, k, 1, depth, width) && evenly_spaced(map, mn, per_row, mn_extent / per_row, leading);
}
