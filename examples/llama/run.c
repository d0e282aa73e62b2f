/* Generates tokens from the model.bin that export.py wrote, with the code that `tilec --emit c` made of llama.tile. */
#include "llama.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { ARRAYS = 12 };

static tile_error err;

static void require(int holds, const char *message)
{
    if (!holds) {
        fprintf(stderr, "run: %s\n", message);
        exit(1);
    }
}

static void check(tile_status status)
{
    require(status == TILE_OK, err.message);
}

/* The result points at `shape`. */
static tile_arg read_array(FILE *file, tile_device *device, int64_t *shape)
{
    char name[16];
    int rank;
    require(fscanf(file, "%15s %d", name, &rank) == 2 && rank <= TILE_MAX_RANK, "model.bin lacks an array");
    tile_dtype dtype = tile_dtype_from_name(name);
    size_t bytes = tile_dtype_size(dtype);
    for (int axis = 0; axis < rank; axis++) {
        require(fscanf(file, "%" SCNd64, &shape[axis]) == 1, "model.bin lacks an extent");
        bytes *= (size_t)shape[axis];
    }
    void *host = malloc(bytes), *data;
    require(host != NULL, "out of memory");
    require(fgetc(file) == '\n' && fread(host, 1, bytes, file) == bytes, "model.bin ends within an array");
    check(tile_alloc(device, 1, bytes, NULL, &data, &err));
    check(tile_copy(device, data, host, bytes, NULL, &err));
    free(host);
    return tile_array(data, dtype, rank, shape, NULL);
}

int main(void)
{
    FILE *file = fopen("model.bin", "rb");
    double eps;
    int count;
    require(file && fscanf(file, "%lf %d", &eps, &count) == 2, "cannot read model.bin, which export.py writes");

    tile_device *device;
    llama_module llama;
    tile_kernel *forward;
    check(tile_device_open(NULL, NULL, &device, &err));
    check(llama_load(device, &llama, &err));
    check(tile_module_kernel(llama.module, "forward", &forward, &err));

    tile_arg args[ARRAYS + 1];
    int64_t shapes[ARRAYS][TILE_MAX_RANK];
    for (int i = 0; i < ARRAYS; i++)
        args[i] = read_array(file, device, shapes[i]);
    args[ARRAYS] = tile_float(eps);
    fclose(file);

    for (int step = 0; step < count; step++) {
        tile_result results[2]; /* the logits, and the likeliest token */
        size_t nresults = 2;
        int64_t token;
        check(tile_call(forward, args, ARRAYS + 1, NULL, results, &nresults, &err));
        check(tile_copy(device, &token, results[1].data, sizeof token, NULL, &err));
        tile_results_free(device, results, nresults, NULL);
        printf("%" PRId64 "%c", token, step + 1 < count ? ' ' : '\n');

        /* That token takes the prompt's place. */
        check(tile_copy(device, args[0].as.array.data, &token, sizeof token, NULL, &err));
        shapes[0][1] = 1;
    }

    for (int i = 0; i < ARRAYS; i++)
        tile_free(device, args[i].as.array.data, NULL);
    llama_free(&llama);
    tile_device_close(device);
    return 0;
}
