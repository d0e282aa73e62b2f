noinst_LTLIBRARIES += libspec.la
libspec_la_LIBADD = -lm
libspec_la_SOURCES = \
	compiler/spec/report.c compiler/spec/report.h \
	compiler/spec/signature.c compiler/spec/signature.h \
	compiler/spec/spec.c compiler/spec/spec.h \
	compiler/spec/state.c compiler/spec/state.h \
	compiler/spec/builtins/builtin.c compiler/spec/builtins/builtin.h \
	compiler/spec/builtins/creation.c \
	compiler/spec/builtins/elementwise.c \
	compiler/spec/builtins/grid.c \
	compiler/spec/builtins/indexing.c compiler/spec/builtins/indexing.h \
	compiler/spec/builtins/input.c \
	compiler/spec/builtins/matrix.c \
	compiler/spec/builtins/memory.c \
	compiler/spec/builtins/output.c \
	compiler/spec/builtins/overlap.c \
	compiler/spec/builtins/python.c \
	compiler/spec/builtins/reduction.c \
	compiler/spec/builtins/reorder.c \
	compiler/spec/builtins/shape.c \
	compiler/spec/builtins/static.c \
	compiler/spec/eval/attribute.c \
	compiler/spec/eval/call.c \
	compiler/spec/eval/eval.h \
	compiler/spec/eval/expression.c \
	compiler/spec/eval/iterator.c compiler/spec/eval/iterator.h \
	compiler/spec/eval/scope.c compiler/spec/eval/scope.h \
	compiler/spec/eval/subscript.c \
	compiler/spec/flow/branch.c \
	compiler/spec/flow/closure.c compiler/spec/flow/closure.h \
	compiler/spec/flow/context.c \
	compiler/spec/flow/flow.h \
	compiler/spec/flow/loop.c \
	compiler/spec/flow/merge.c \
	compiler/spec/flow/range.c compiler/spec/flow/range.h \
	compiler/spec/flow/statement.c \
	compiler/spec/host/action.c \
	compiler/spec/host/arrays.c \
	compiler/spec/host/call.c \
	compiler/spec/host/function.c \
	compiler/spec/host/host.h \
	compiler/spec/host/launch.c \
	compiler/spec/host/recipe.c \
	compiler/spec/host/syntax.c compiler/spec/host/syntax.h \
	compiler/spec/interface/annotation.c \
	compiler/spec/interface/argument.c \
	compiler/spec/interface/decorator.c \
	compiler/spec/interface/embedding.c compiler/spec/interface/embedding.h \
	compiler/spec/interface/extern.c \
	compiler/spec/interface/interface.h \
	compiler/spec/lower/access.c \
	compiler/spec/lower/compose.c compiler/spec/lower/compose.h \
	compiler/spec/lower/message.c compiler/spec/lower/message.h \
	compiler/spec/typing/cast.c \
	compiler/spec/typing/comparison.c \
	compiler/spec/typing/loose.c \
	compiler/spec/typing/operator.c \
	compiler/spec/typing/overflow.c compiler/spec/typing/overflow.h \
	compiler/spec/typing/shadow.c compiler/spec/typing/shadow.h \
	compiler/spec/typing/typing.c compiler/spec/typing/typing.h \
	compiler/spec/value/array.c compiler/spec/value/array.h \
	compiler/spec/value/bigint.c compiler/spec/value/bigint.h \
	compiler/spec/value/describe.c \
	compiler/spec/value/record.c compiler/spec/value/record.h \
	compiler/spec/value/record_dtype.c \
	compiler/spec/value/scratch.c compiler/spec/value/scratch.h \
	compiler/spec/value/value.c compiler/spec/value/value.h \
	compiler/spec/value/view.c compiler/spec/value/view.h

check_PROGRAMS += tests/unit/test_specializer
tests_unit_test_specializer_LDADD = libspec.la libir.la liblang.la libbase.la $(UNIT_LIBS)
