EXTRA_DIST += tests/fuzz/run.sh tests/fuzz/seeds.py

if FUZZERS
noinst_LTLIBRARIES += libfuzz.la
libfuzz_la_SOURCES = tests/fuzz/fuzz.h tests/fuzz/main.c
FUZZ_LIBS = libfuzz.la $(TOOL_LIBS) libruntime.la

noinst_PROGRAMS += tests/fuzz/bundle tests/fuzz/cache tests/fuzz/npy tests/fuzz/source tests/fuzz/values
tests_fuzz_bundle_LDADD = $(FUZZ_LIBS)
tests_fuzz_bundle_LDFLAGS = -fsanitize=fuzzer
tests_fuzz_cache_LDADD = $(FUZZ_LIBS)
tests_fuzz_cache_LDFLAGS = -fsanitize=fuzzer -Wl,--wrap=disk_load
tests_fuzz_npy_LDADD = $(FUZZ_LIBS)
tests_fuzz_npy_LDFLAGS = -fsanitize=fuzzer
tests_fuzz_source_SOURCES = tests/fuzz/source.c tests/fuzz/words.c
tests_fuzz_source_LDADD = $(FUZZ_LIBS)
tests_fuzz_source_LDFLAGS = -fsanitize=fuzzer
tests_fuzz_values_LDADD = $(FUZZ_LIBS)
tests_fuzz_values_LDFLAGS = -fsanitize=fuzzer
endif
