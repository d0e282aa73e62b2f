# The tools stand on tile.h alone, but for tools/editor. Tests and fuzzers link all of them but `main`.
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

# Only tilec has this. It links a front end of its own, since libtile keeps syntax trees to itself.
noinst_LTLIBRARIES += libeditor.la
libeditor_la_SOURCES = \
	tools/editor/analysis.c tools/editor/analysis.h \
	tools/editor/check.c tools/editor/editor.h \
	tools/editor/describe.c \
	tools/editor/features.c tools/editor/features.h \
	tools/editor/manual.c tools/editor/manual.h \
	tools/editor/protocol.c tools/editor/protocol.h \
	tools/editor/server.c \
	tools/editor/symbols.c
nodist_libeditor_la_SOURCES = tools/editor/builtins_page.c
libeditor_la_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
LINT_CPPFLAGS += $(JANSSON_CFLAGS)
TILEC_LIBS = libtools.la libeditor.la libspec.la libir.la liblang.la libbase.la libtile.la $(JANSSON_LIBS) -lm

# The manual's page is the one place that says what each builtin does.
CLEANFILES += tools/editor/builtins_page.c
tools/editor/builtins_page.c: docs/builtins.md
	$(AM_V_GEN)$(MKDIR_P) tools/editor && \
	    { echo 'const unsigned char builtins_page[] = {'; od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g'; echo '0 };'; } >$@

noinst_PROGRAMS += tilec tilerun
tilec_SOURCES = tools/main.c
tilec_CPPFLAGS = $(AM_CPPFLAGS) -DTOOL=tilec
tilec_LDADD = $(TILEC_LIBS)
tilerun_SOURCES = tools/main.c
tilerun_CPPFLAGS = $(AM_CPPFLAGS) -DTOOL=tilerun
tilerun_LDADD = $(TOOL_LIBS)
tilec_LDFLAGS = -Wl,-rpath,'$$ORIGIN/$(call relative,$(bindir),$(libdir))'
tilerun_LDFLAGS = $(tilec_LDFLAGS)
LINT_CPPFLAGS += -DTOOL=tilec

noinst_PROGRAMS += tests/toolserver
tests_toolserver_LDADD = $(TILEC_LIBS)
