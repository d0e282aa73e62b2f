/* The work of cpu_loops.tile, as plain loops. Each takes the same arrays, and what lies outside a grid counts as 0. */
#include "cpu_operand.h"

void stencil_2d(const struct operand *arrays);
void stencil_3d(const struct operand *arrays);
void csr(const struct operand *arrays);
void look_up(const struct operand *arrays);

enum { MAX_COLUMNS = 1 << 16 };

static const float zeros[MAX_COLUMNS];

void stencil_2d(const struct operand *arrays)
{
    int64_t rows = arrays[0].shape[0], n = arrays[0].shape[1];
    for (int64_t i = 0; i < rows; i++) {
        const float *x = (const float *)arrays[0].data + i * n;
        const float *up = i > 0 ? x - n : zeros, *down = i + 1 < rows ? x + n : zeros;
        float *restrict out = (float *)arrays[1].data + i * n;
        out[0] = 0.2F * (x[0] + up[0] + down[0] + x[1]);
        for (int64_t j = 1; j < n - 1; j++)
            out[j] = 0.2F * (x[j] + up[j] + down[j] + x[j - 1] + x[j + 1]);
        out[n - 1] = 0.2F * (x[n - 1] + up[n - 1] + down[n - 1] + x[n - 2]);
    }
}

void stencil_3d(const struct operand *arrays)
{
    int64_t planes = arrays[0].shape[0], rows = arrays[0].shape[1], n = arrays[0].shape[2];
    for (int64_t i = 0; i < planes; i++) {
        for (int64_t j = 0; j < rows; j++) {
            const float *x = (const float *)arrays[0].data + (i * rows + j) * n;
            const float *front = i > 0 ? x - rows * n : zeros, *back = i + 1 < planes ? x + rows * n : zeros;
            const float *up = j > 0 ? x - n : zeros, *down = j + 1 < rows ? x + n : zeros;
            float *restrict out = (float *)arrays[1].data + (i * rows + j) * n;
            out[0] = front[0] + back[0] + up[0] + down[0] + x[1] - 6 * x[0];
            for (int64_t k = 1; k < n - 1; k++)
                out[k] = front[k] + back[k] + up[k] + down[k] + x[k - 1] + x[k + 1] - 6 * x[k];
            out[n - 1] = front[n - 1] + back[n - 1] + up[n - 1] + down[n - 1] + x[n - 2] - 6 * x[n - 1];
        }
    }
}

void csr(const struct operand *arrays)
{
    const int32_t *starts = arrays[0].data, *columns = arrays[1].data;
    const float *values = arrays[2].data, *x = arrays[3].data;
    float *out = arrays[4].data;
    for (int64_t row = 0; row < arrays[4].shape[0]; row++) {
        float total = 0;
        for (int32_t at = starts[row]; at < starts[row + 1]; at++)
            total += values[at] * x[columns[at]];
        out[row] = total;
    }
}

void look_up(const struct operand *arrays)
{
    const int32_t *indices = arrays[0].data;
    const float *x = arrays[1].data;
    float *restrict out = arrays[2].data;
    for (int64_t i = 0; i < arrays[2].shape[0]; i++)
        out[i] = x[indices[i]];
}
