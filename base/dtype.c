#include "base/dtype.h"

#define DTYPE_AS_INFO(id, ...) [DT_##id] = { __VA_ARGS__ },
const struct dtype_info dtype_table[DTYPE_COUNT] = { DTYPES(DTYPE_AS_INFO) };
