#!/bin/sh
# Builds the fuzzers in build-fuzz/, with AddressSanitizer and UBSan, and runs each for a while.
# Usage: tests/fuzz/run.sh [SECONDS [source|values|npy|bundle|cache]...]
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

seed() {
    case $1 in
    source) find "$top/tests/lang" "$top/examples" -name '*.tile' -size -5k -exec cp -t "$2" {} + ;;
    values)
        printf '%s\n' 'x=int32[2,3]:arange[::-1,*2,...].T' 'y=[Point[2]:(1,2),(3,4), complex64[1]:(1-0.0j)]' \
            'text=a b' 'c=(Mode.A, "x", lambda v: v + 1, float16(1e3))' >"$2/run"
        echo 'k x={a:float32@0,b:int8@4;8}[:,:]:ragged:overlap1 y=(int32, [bool[:]:any]) text="#" c=2**9 # why' >"$2/record"
        ;;
    npy)
        "${PYTHON:-/usr/bin/python3}" -c 'import numpy, sys
for i, dtype in enumerate([">c8", "<U2", [(("t", "é"), ">f2"), ("b", [("c", "M8[s]", 2)]), ("\n", "?")]]):
    numpy.save(f"{sys.argv[1]}/{i}", numpy.zeros((2, 3), dtype, "CFC"[i]))' "$2"
        ;;
    bundle)
        printf '%s\n' 'enum E:' '    A' '@grid(cdiv(x.shape[0], N))' \
            'kernel k(x, n: int, c: Constant = (E.A, "s"), N: Constant[int] = next_power_of_2(x.shape[0])):' \
            '    assert n > 0, "positive"' '    print(n)' >seed.tile
        ./tilec seed.tile 'x=float32[:]:any' n=int32 N=8 --target sm_80 --emit bundle -o "$2/seed"
        ;;
    cache)
        printf '%s\n' 'kernel k():' '    pass' >seed.tile
        TILE_CACHE_DIR=$2 ./tilec seed.tile --target sm_80 --emit bundle -o seed.tileb
        ;;
    esac
}

# An array that is too large must come back as a failed allocation, as it does with no sanitizer.
export ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=256 TILE_CACHE_DIR="$PWD/cache"
for target; do
    mkdir -p "corpus/$target"
    seed "$target" "corpus/$target"
    rm -rf cache
    "tests/fuzz/$target" -max_total_time="$seconds" -timeout=20 -max_len=5000 -close_fd_mask=3 -verbosity=0 \
        -print_funcs=0 -print_final_stats=1 -artifact_prefix="$target-" "corpus/$target"
done
