noinst_LTLIBRARIES += libspec.la
libspec_la_SOURCES = \
	compiler/spec/report.h \
	compiler/spec/signature.c compiler/spec/signature.h \
	compiler/spec/spec.h
