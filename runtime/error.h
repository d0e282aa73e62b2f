/* Filling in the caller's error object. */
#ifndef TILE_RUNTIME_ERROR_H
#define TILE_RUNTIME_ERROR_H

#include "base/text.h"
#include "runtime/tile.h"

/* `err` may be NULL. A message that is too long is cut between characters. */
PRINTF_LIKE(3, 4) __attribute__((cold)) void error_set(tile_error *err, tile_status status, const char *format, ...);
PRINTF_LIKE(3, 0) void error_vset(tile_error *err, tile_status status, const char *format, va_list arguments);

/* Describes the failure and evaluates to `status`, visibly to the compiler. */
#define FAIL(err, status, ...) (error_set(err, status, __VA_ARGS__), (status))
#define FAIL_NO_MEMORY(err) FAIL(err, TILE_ENOMEM, "out of memory")

/* For the path of a warm launch. Each frame above the driver's deep calls costs a mispredicted return. */
#define HOT_INLINE static inline __attribute__((always_inline))

/* Returns from the caller if `call` fails. */
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        tile_status tried = (call);                                                                                    \
        if (tried != TILE_OK)                                                                                          \
            return tried;                                                                                              \
    } while (0)

#endif
