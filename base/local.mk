# What both libtile and the code generators need.
noinst_LTLIBRARIES += libbase.la
libbase_la_SOURCES = \
	base/arena.c base/arena.h \
	base/dtype.c base/dtype.h \
	base/map.c base/map.h \
	base/text.c base/text.h
