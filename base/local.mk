# What both libtile and the code generators need.
noinst_LTLIBRARIES += libbase.la
libbase_la_SOURCES = \
	compiler/target.c compiler/target.h \
	base/arena.c base/arena.h \
	base/bits.h \
	base/dtype.c base/dtype.h \
	base/map.c base/map.h \
	base/text.c base/text.h
