# tests/README.md says how to add a test. `tests/run` finds them all by their file names.
check_LTLIBRARIES += libunit.la
libunit_la_SOURCES = tests/unit/main.c tests/unit/unit.h
UNIT_LIBS = libunit.la $(CHECK_LIBS) $(LLVM_LDFLAGS)

check_PROGRAMS += tests/unit/test_text
tests_unit_test_text_LDADD = libbase.la $(UNIT_LIBS)

check_PROGRAMS += tests/iropt
tests_iropt_LDADD = libgpu.la libopt.la libjob.la libir.la libbase.la

test-programs: $(check_PROGRAMS) tests/toolserver

check-local: test-programs
	$(srcdir)/tests/run --build . $(TESTFLAGS)

.PHONY: test-programs

EXTRA_DIST += tests/run tests/pytest.ini tests/accuracy tests/cpu tests/gpu tests/harness tests/language \
	tests/library tests/ops tests/passes tests/pitfalls tests/project tests/python tests/random_kernels \
	tests/runtime tests/specializer tests/tools
