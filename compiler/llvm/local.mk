noinst_LTLIBRARIES += libllvm.la
libllvm_la_SOURCES = \
	compiler/llvm/blocks.c compiler/llvm/blocks.h \
	compiler/llvm/bulk.c compiler/llvm/bulk.h \
	compiler/llvm/cast.c \
	compiler/llvm/contract.c \
	compiler/llvm/finish.c \
	compiler/llvm/float.c \
	compiler/llvm/guard.c compiler/llvm/guard.h \
	compiler/llvm/host.c compiler/llvm/host.h \
	compiler/llvm/integer.c \
	compiler/llvm/lanes.c compiler/llvm/lanes.h \
	compiler/llvm/lower.c compiler/llvm/lower.h \
	compiler/llvm/machine.c compiler/llvm/machine.h \
	compiler/llvm/math.c \
	compiler/llvm/parts.h \
	compiler/llvm/ptx_text.c compiler/llvm/ptx_text.h \
	compiler/llvm/unit.c compiler/llvm/unit.h
libllvm_la_LIBADD = $(LLVM_LIBS) -ldl -lm

check_PROGRAMS += tests/unit/test_lower
tests_unit_test_lower_LDADD = librig.la $(UNIT_LIBS)
