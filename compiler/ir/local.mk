noinst_LTLIBRARIES += libir.la
libir_la_SOURCES = \
	compiler/ir/build.c compiler/ir/build.h \
	compiler/ir/build_control.c \
	compiler/ir/build_elementwise.c \
	compiler/ir/build_shape.c \
	compiler/ir/dead.c compiler/ir/dead.h \
	compiler/ir/effects.c compiler/ir/effects.h \
	compiler/ir/fold.c compiler/ir/fold.h \
	compiler/ir/fold_cast.c \
	compiler/ir/gpu_ops.h \
	compiler/ir/hash.c compiler/ir/hash.h \
	compiler/ir/ir.c compiler/ir/ir.h compiler/ir/ops.h \
	compiler/ir/print.c compiler/ir/print.h \
	compiler/ir/read.c compiler/ir/read.h \
	compiler/ir/syntax.c compiler/ir/syntax.h \
	compiler/ir/uses.c compiler/ir/uses.h \
	compiler/ir/verify.c compiler/ir/verify.h
libir_la_LIBADD = -lm

check_PROGRAMS += tests/unit/test_fold tests/unit/test_ir
tests_unit_test_fold_LDADD = libir.la libbase.la $(UNIT_LIBS)
tests_unit_test_ir_SOURCES = tests/unit/ir/fixture.c tests/unit/ir/fixture.h tests/unit/test_ir.c
tests_unit_test_ir_LDADD = libir.la libbase.la $(UNIT_LIBS)
