dist_doc_DATA = $(wildcard $(srcdir)/docs/*.md $(srcdir)/docs/*.svg)

check_PROGRAMS += tests/unit/test_reference
tests_unit_test_reference_LDADD = libspec.la libir.la liblang.la libbase.la $(UNIT_LIBS) -lm
