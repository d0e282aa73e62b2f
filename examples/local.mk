EXTRA_DIST += $(wildcard $(srcdir)/examples/*.tile)
EXTRA_DIST += examples/nullable

check_PROGRAMS += examples/callback
examples_callback_LDADD = libtile.la
