#!/bin/sh
# Builds the fuzzers in build-fuzz/, with AddressSanitizer and UBSan, and runs each for a while.
# Usage: tests/fuzz/run.sh [SECONDS [source|values|npy|bundle|cache]...]
# build-fuzz/TARGET.log ends with the coverage of each function.
# A failing input is left in build-fuzz/; give it to build-fuzz/tests/fuzz/TARGET to see it again.
set -eu
cd "$(dirname "$0")/../.."
top=$PWD
seconds=${1:-600}
[ $# -gt 1 ] || set -- "$seconds" source values npy bundle cache
shift

mkdir -p build-fuzz
cd build-fuzz
[ -f Makefile ] || ../configure --quiet CC="${CC:-clang}" CFLAGS='-O1 -g1' --enable-sanitizers --enable-fuzzers
make -s -j "$(nproc)" LIBTOOLFLAGS=--quiet

# An array that is too large must come back as a failed allocation, as it does with no sanitizer.
export ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=32:malloc_context_size=5 TILE_CACHE_DIR=off
for target; do
    mkdir -p "corpus/$target"
    "${PYTHON:-/usr/bin/python3}" "$top/tests/fuzz/seeds.py" "$target" "corpus/$target" >"$target.dict"
    "tests/fuzz/$target" -max_total_time="$seconds" -timeout=60 -max_len=8000 -close_fd_mask=3 -dict="$target.dict" \
        -entropic_scale_per_exec_time=1 -print_funcs=0 -print_coverage=1 -artifact_prefix="$target-" \
        "corpus/$target" 2>"$target.log" || { grep -v COVERED "$target.log" | tail -n 60; exit 1; }
    echo "$target: $(grep DONE "$target.log")"
done
