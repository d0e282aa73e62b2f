# The tools stand on tile.h alone. Tests and fuzzers link all of them but `main`.
noinst_LTLIBRARIES += libtools.la
libtools_la_SOURCES = \
	tools/array.c tools/array.h \
	tools/c_binding.c tools/c_binding.h \
	tools/command.c tools/command.h \
	tools/emit_c.c tools/emit_c.h \
	tools/files.c tools/files.h \
	tools/fill.c tools/fill.h \
	tools/instances.c tools/instances.h \
	tools/launch.c tools/launch.h \
	tools/make_rule.c tools/make_rule.h \
	tools/measure.c tools/measure.h \
	tools/npy.h tools/npy_read.c tools/npy_write.c \
	tools/print.c tools/print.h \
	tools/ptxas.c tools/ptxas.h \
	tools/results.c tools/results.h \
	tools/scope.c tools/scope.h \
	tools/tilec.c tools/tilerun.c \
	tools/tool.c tools/tool.h \
	tools/values.c tools/values.h \
	tools/words.c tools/words.h
TOOL_LIBS = libtools.la libtile.la -lm

noinst_PROGRAMS += tilec tilerun
tilec_SOURCES = tools/main.c
tilec_CPPFLAGS = $(AM_CPPFLAGS) -DTOOL=tilec
tilec_LDADD = $(TOOL_LIBS)
tilerun_SOURCES = tools/main.c
tilerun_CPPFLAGS = $(AM_CPPFLAGS) -DTOOL=tilerun
tilerun_LDADD = $(TOOL_LIBS)
tilec_LDFLAGS = -Wl,-rpath,'$$ORIGIN/$(call relative,$(bindir),$(libdir))'
tilerun_LDFLAGS = $(tilec_LDFLAGS)
LINT_CPPFLAGS += -DTOOL=tilec

noinst_PROGRAMS += tests/toolserver
tests_toolserver_LDADD = $(TOOL_LIBS)
