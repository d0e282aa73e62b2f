noinst_LTLIBRARIES += libcpudevice.la
libcpudevice_la_SOURCES = \
	runtime/device/cpu/copy.c runtime/device/cpu/copy.h \
	runtime/device/cpu/device.c \
	runtime/device/cpu/pool.c runtime/device/cpu/pool.h \
	runtime/device/cpu/watch.c runtime/device/cpu/watch.h
