noinst_LTLIBRARIES += libtile.la
include_HEADERS = runtime/tile.h
libtile_la_SOURCES =
libtile_la_LIBADD = libruntime.la
libtile_la_LDFLAGS = $(SHARED_LDFLAGS) -version-info 0:0:0 -Wl,--version-script=$(srcdir)/runtime/libtile.map
EXTRA_libtile_la_DEPENDENCIES = runtime/libtile.map
EXTRA_DIST += runtime/libtile.map

# All of libtile, with its inner names visible to tests.
noinst_LTLIBRARIES += libruntime.la
libruntime_la_SOURCES = \
	runtime/array.c runtime/array.h \
	runtime/background.c runtime/background.h \
	runtime/bundle.h \
	runtime/bundle_match.c \
	runtime/bundle_migrate.c \
	runtime/bundle_read.c \
	runtime/bundle_records.c \
	runtime/bundle_write.c \
	runtime/codes.c runtime/codes.h \
	runtime/compile.c runtime/compile.h \
	runtime/context.c runtime/context.h \
	runtime/cuda/api.h \
	runtime/cuda/device.c \
	runtime/cuda/driver.c runtime/cuda/driver.h \
	runtime/cuda/gpu.h \
	runtime/cuda/memory.c \
	runtime/cuda/program.c \
	runtime/cuda/tensor_map.c runtime/cuda/tensor_map.h \
	runtime/device.h \
	runtime/disk.c runtime/disk.h \
	runtime/dtype.c runtime/dtype.h \
	runtime/elements.c \
	runtime/emit.c \
	runtime/error.c runtime/error.h \
	runtime/event.c \
	runtime/formula.h \
	runtime/formula_compile.c \
	runtime/formula_run.c \
	runtime/grid.h \
	runtime/host_functions.c \
	runtime/install.c runtime/install.h \
	runtime/instances.c runtime/instances.h \
	runtime/interrupt.c runtime/interrupt.h \
	runtime/key.c runtime/key.h \
	runtime/launch.c runtime/launch.h \
	runtime/layout.c runtime/layout.h \
	runtime/memory.c runtime/memory.h \
	runtime/miss.c \
	runtime/module.c runtime/module.h \
	runtime/overlap.c runtime/overlap.h \
	runtime/pack.c runtime/pack.h \
	runtime/pack_array.c \
	runtime/pack_value.c \
	runtime/placement.h \
	runtime/readers.h \
	runtime/recall.c runtime/recall.h \
	runtime/reflect.c \
	runtime/replica.c runtime/replica.h \
	runtime/reports.c runtime/reports.h \
	runtime/situation.c runtime/situation.h \
	runtime/sized.c runtime/sized.h \
	runtime/snapshot.c runtime/snapshot.h \
	runtime/spell.c \
	runtime/stack.c runtime/stack.h \
	runtime/steering.c runtime/steering.h \
	runtime/target.c runtime/target.h \
	runtime/task.c runtime/task.h \
	runtime/timing.c runtime/timing.h \
	runtime/trial.c runtime/trial.h \
	runtime/tune.c \
	runtime/value.c runtime/value.h \
	runtime/verdict.c runtime/verdict.h \
	runtime/winners.c runtime/winners.h \
	runtime/wire.c runtime/wire.h \
	runtime/emu/device.c
libruntime_la_LIBADD = libcpudevice.la libemu.la libspec.la libir.la liblang.la libidentity.la libbase.la -ldl -lm

# Where libtile looks for its other files, relative to itself: once installed, and in the build tree.
libruntime_la_CPPFLAGS = $(AM_CPPFLAGS) \
	-DPLUGIN_FOLDER='"$(call relative,$(libdir),$(pkglibdir))"' \
	-DLIBRARY_FOLDER='"$(call relative,$(libdir),$(pkgdatadir)/stdlib)"' \
	-DLIBRARY_LINK='"tile-stdlib"'
LINT_CPPFLAGS += -DPLUGIN_FOLDER='""' -DLIBRARY_FOLDER='""' -DLIBRARY_LINK='""'
BUILT_SOURCES += tile-stdlib
CLEANFILES += tile-stdlib
tile-stdlib:
	$(AM_V_GEN)ln -sfn '$(abs_top_srcdir)/stdlib' $@

check_LTLIBRARIES += libhost.la
libhost_la_SOURCES = tests/api/host.c tests/api/host.h
HOST_TEST_LIBS = libhost.la libtile.la $(UNIT_LIBS)
check_PROGRAMS += tests/api/test_bundle
tests_api_test_bundle_LDADD = $(HOST_TEST_LIBS)
check_PROGRAMS += tests/api/test_cache
tests_api_test_cache_LDADD = $(HOST_TEST_LIBS)
check_PROGRAMS += tests/api/test_constants
tests_api_test_constants_LDADD = $(HOST_TEST_LIBS)
check_PROGRAMS += tests/api/test_interrupt
tests_api_test_interrupt_LDADD = $(HOST_TEST_LIBS)
check_PROGRAMS += tests/api/test_launch
tests_api_test_launch_LDADD = $(HOST_TEST_LIBS)
check_PROGRAMS += tests/api/test_memory
tests_api_test_memory_LDADD = $(HOST_TEST_LIBS)
check_PROGRAMS += tests/api/test_threads
tests_api_test_threads_LDADD = $(HOST_TEST_LIBS)
check_PROGRAMS += tests/api/test_trial
tests_api_test_trial_LDADD = $(HOST_TEST_LIBS)
check_PROGRAMS += tests/api/test_tune
tests_api_test_tune_LDADD = $(HOST_TEST_LIBS)
check_PROGRAMS += tests/api/test_waiting
tests_api_test_waiting_LDADD = $(HOST_TEST_LIBS)
EXTRA_DIST += tests/api/waiting.tile
check_PROGRAMS += tests/unit/test_allocation
tests_unit_test_allocation_LDADD = $(HOST_TEST_LIBS)
check_PROGRAMS += tests/unit/test_bundle_format
tests_unit_test_bundle_format_LDADD = $(HOST_TEST_LIBS)
check_PROGRAMS += tests/unit/test_disk
tests_unit_test_disk_LDADD = $(HOST_TEST_LIBS)
check_PROGRAMS += tests/unit/test_host_functions
tests_unit_test_host_functions_LDADD = $(HOST_TEST_LIBS)
check_PROGRAMS += tests/unit/test_placement
tests_unit_test_placement_LDADD = libruntime.la $(UNIT_LIBS)
check_PROGRAMS += tests/unit/test_formula
tests_unit_test_formula_LDADD = libruntime.la $(UNIT_LIBS)

check_PROGRAMS += bench/launch_cost
bench_launch_cost_SOURCES = bench/launch_cost.c runtime/cuda/driver.c runtime/error.c
bench_launch_cost_LDADD = libtile.la -ldl
