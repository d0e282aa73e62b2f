EXTRA_DIST += $(wildcard $(srcdir)/examples/*.tile)
