/* How tiles lie in shared memory. */
#ifndef TILE_GPU_SWIZZLE_H
#define TILE_GPU_SWIZZLE_H

#include "compiler/gpu/layout/layout.h"

enum { VECTOR_BYTES = 16, BANK_ROW_BYTES = 128, PANEL_ALIGNMENT = 1024, MBARRIER_BYTES = 8 };
enum { MMA_K_BYTES = 32, WGMMA_M = 64 };

/* Rows of `width` bytes whose 16-byte chunks are swizzled as TMA and wgmma expect. */
struct panels {
    struct linear_map plain; /* index to byte offset, before the swizzle */
    int width;
};

/* The lowest bits of `along` fill a row; then come the bits of `next`, then the rest. */
struct panels panels_new(int bits, int element_size, uint32_t along, uint32_t next);
/* With no swizzle. */
struct panels panels_row_major(int bits, int element_size);
/* Where an element lies before the swizzle. Only here may panels be any distance apart: see panels_close_up. */
uint32_t panels_place(const struct linear_map *plain, uint32_t index);
/* Moves the boxes that the bits of `boxes` choose together, for their having `bytes` and not `padded_bytes`. Then only
 * TMA and wgmma can use them. */
void panels_close_up(struct panels *panels, uint32_t boxes, int bytes, int padded_bytes);
struct linear_map panels_offsets(const struct panels *panels);

/* Index to byte offset for a buffer that is written in one layout and read in another, with wide accesses and no
 * bank conflict on either side. The bits of `skipped` take no room. */
struct linear_map exchange_offsets(const struct layout *from, const struct layout *to, int element_size,
                                   uint32_t skipped);

/* How a wgmma descriptor names an operand. */
struct descriptor_form {
    bool mn_major;
    uint32_t leading_bytes, stride_bytes;
};

/* Whether wgmma can read slices of `mn_extent` rows from an operand whose index has `k` and `mn` bits. */
bool panels_descriptor_form(const struct panels *panels, int element_size, uint32_t k, uint32_t mn, int mn_extent,
                            struct descriptor_form *form);

#endif
