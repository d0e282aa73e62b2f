ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) -I$(top_builddir) -I$(top_srcdir)/runtime $(LLVM_CPPFLAGS)
AM_CFLAGS = -std=c11 -fvisibility=hidden -pthread $(WARNING_CFLAGS) $(SANITIZER_CFLAGS)

# Each folder's local.mk appends to these.
check_LTLIBRARIES =
check_PROGRAMS =
noinst_LTLIBRARIES =
noinst_PROGRAMS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = README quickstart .ci .clang-format .clang-tidy mypy.ini ruff.toml
LINT_CPPFLAGS =

include base/local.mk
include lang/local.mk
include compiler/ir/local.mk
include compiler/spec/local.mk
include compiler/opt/local.mk
include compiler/llvm/local.mk
include compiler/gpu/local.mk
include compiler/gpu/hw/local.mk
include compiler/cpu/local.mk
include compiler/local.mk
include runtime/device/cpu/local.mk
include runtime/local.mk
include runtime/device/emu/local.mk
include tools/local.mk
include stdlib/local.mk
include tests/local.mk
include tests/fuzz/local.mk
include examples/local.mk
include man/local.mk
include docs/local.mk
include bench/local.mk
include python/local.mk
include packaging/local.mk
include packaging/binaries.mk

# For .ci/lint, which works from the top source folder.
print-cppflags:
	@echo -D_GNU_SOURCE -Iruntime -isystem $(abs_top_builddir) $(LLVM_CPPFLAGS) $(LINT_CPPFLAGS)
print-distfiles:
	@printf '%s\n' $(DISTFILES:$(srcdir)/%=%)
.PHONY: print-cppflags print-distfiles
