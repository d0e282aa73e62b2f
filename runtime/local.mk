lib_LTLIBRARIES += libtile.la
include_HEADERS = runtime/tile.h
libtile_la_SOURCES = \
	runtime/device.h \
	runtime/error.c runtime/error.h
libtile_la_LIBADD = libbase.la
libtile_la_LDFLAGS = -version-info 0:0:0 -no-undefined
