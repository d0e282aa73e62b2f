EXTRA_DIST += $(wildcard $(srcdir)/bench/*.py $(srcdir)/bench/*.tile)
