# The same program as the Makefile's: cmake -B build && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(saxpy C)
find_package(tile 0.2 REQUIRED)

add_executable(saxpy saxpy.c)
tile_add_kernels(saxpy ops.tile INSTANCES instances.txt TARGETS cpu sm_90a)
