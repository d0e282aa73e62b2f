# Laid out as in the source, so that the links between them hold.
nobase_dist_doc_DATA = NEWS README.md tests/README.md $(wildcard $(srcdir)/docs/*.md $(srcdir)/docs/*.svg) $(EXAMPLES)

check_PROGRAMS += tests/unit/test_reference
tests_unit_test_reference_LDADD = libspec.la libir.la liblang.la libbase.la $(UNIT_LIBS) -lm
