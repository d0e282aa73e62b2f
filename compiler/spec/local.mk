noinst_LTLIBRARIES += libspec.la
libspec_la_LIBADD = -lm
libspec_la_SOURCES = \
	compiler/spec/access.c \
	compiler/spec/annotation.c \
	compiler/spec/argument.c \
	compiler/spec/array.c \
	compiler/spec/array.h \
	compiler/spec/attribute.c \
	compiler/spec/bigint.c \
	compiler/spec/bigint.h \
	compiler/spec/boundary.h \
	compiler/spec/branch.c \
	compiler/spec/builtins/builtin.c \
	compiler/spec/builtins/builtin.h \
	compiler/spec/builtins/creation.c \
	compiler/spec/builtins/elementwise.c \
	compiler/spec/builtins/grid.c \
	compiler/spec/builtins/indexing.c \
	compiler/spec/builtins/indexing.h \
	compiler/spec/builtins/input.c \
	compiler/spec/builtins/matrix.c \
	compiler/spec/builtins/memory.c \
	compiler/spec/builtins/output.c \
	compiler/spec/builtins/overlap.c \
	compiler/spec/builtins/python.c \
	compiler/spec/builtins/reduction.c \
	compiler/spec/builtins/shape.c \
	compiler/spec/builtins/static.c \
	compiler/spec/call.c \
	compiler/spec/cast.c \
	compiler/spec/comparison.c \
	compiler/spec/compose.c \
	compiler/spec/compose.h \
	compiler/spec/decorator.c \
	compiler/spec/describe.c \
	compiler/spec/eval.h \
	compiler/spec/expression.c \
	compiler/spec/extern.c \
	compiler/spec/flow.h \
	compiler/spec/iterator.c \
	compiler/spec/iterator.h \
	compiler/spec/layout.c \
	compiler/spec/loop.c \
	compiler/spec/loose.c \
	compiler/spec/merge.c \
	compiler/spec/message.c \
	compiler/spec/message.h \
	compiler/spec/operator.c \
	compiler/spec/range.c \
	compiler/spec/range.h \
	compiler/spec/record.c \
	compiler/spec/record.h \
	compiler/spec/report.c \
	compiler/spec/report.h \
	compiler/spec/scope.c \
	compiler/spec/scope.h \
	compiler/spec/shadow.c \
	compiler/spec/shadow.h \
	compiler/spec/signature.c \
	compiler/spec/signature.h \
	compiler/spec/spec.c \
	compiler/spec/spec.h \
	compiler/spec/state.c \
	compiler/spec/state.h \
	compiler/spec/statement.c \
	compiler/spec/subscript.c \
	compiler/spec/typing.c \
	compiler/spec/typing.h \
	compiler/spec/value.c \
	compiler/spec/value.h \
	compiler/spec/wrapping.c \
	compiler/spec/wrapping.h

check_PROGRAMS += tests/unit/test_specializer
tests_unit_test_specializer_LDADD = libspec.la libir.la liblang.la libbase.la $(UNIT_LIBS)
