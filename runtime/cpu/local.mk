noinst_LTLIBRARIES += libcpudevice.la
libcpudevice_la_SOURCES = \
	runtime/cpu/copy.c runtime/cpu/copy.h \
	runtime/cpu/device.c \
	runtime/cpu/pool.c runtime/cpu/pool.h \
	runtime/cpu/watch.c runtime/cpu/watch.h
