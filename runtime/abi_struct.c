#include "runtime/abi_struct.h"

#include <sys/param.h>

static size_t stated_size(const void *given)
{
    return given ? *(const size_t *)given : 0;
}

static size_t common_size(const void *given, size_t size)
{
    return MIN(stated_size(given), size);
}

tile_status abi_struct_check(const void *given, size_t size, tile_error *err)
{
    enum { LARGEST = 4096 };
    if (given && (stated_size(given) < sizeof(size_t) || stated_size(given) > LARGEST))
        return FAIL(err, TILE_EARG, "a struct of options or results has a `size` of %zu; set that to its sizeof",
                    stated_size(given));
    for (size_t i = size; i < stated_size(given); i++)
        if (((const char *)given)[i])
            return FAIL(err, TILE_EARG, "an option is set that libtile %s does not have", tile_version());
    return TILE_OK;
}

tile_status abi_struct_read(void *copy, size_t size, const void *given, tile_error *err)
{
    memset(copy, 0, size);
    TRY(abi_struct_check(given, size, err));
    if (given)
        memcpy(copy, given, common_size(given, size));
    *(size_t *)copy = size;
    return TILE_OK;
}

void abi_struct_write(void *given, const void *value, size_t size)
{
    size = common_size(given, size);
    if (size > sizeof(size_t))
        memcpy((size_t *)given + 1, (const size_t *)value + 1, size - sizeof(size_t));
}
