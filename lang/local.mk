# What both libtile and the code generators need.
noinst_LTLIBRARIES += libbase.la
libbase_la_SOURCES = \
	lang/arena.c lang/arena.h \
	lang/dtype.c lang/dtype.h \
	lang/text.c lang/text.h
