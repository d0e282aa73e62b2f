noinst_LTLIBRARIES += libcpudevice.la
libcpudevice_la_SOURCES = \
	runtime/device/cpu/copy.c runtime/device/cpu/copy.h \
	runtime/device/cpu/device.c \
	runtime/device/cpu/pool.c runtime/device/cpu/pool.h \
	runtime/device/cpu/processor.c runtime/device/cpu/processor.h \
	runtime/device/cpu/watch.c runtime/device/cpu/watch.h
libcpudevice_la_LIBADD = libloader.la

# The emulator's code is linked by this too.
noinst_LTLIBRARIES += libloader.la
libloader_la_SOURCES = \
	runtime/device/cpu/debuggers.h runtime/device/cpu/gdb.c runtime/device/cpu/perf.c \
	runtime/device/cpu/elf.c runtime/device/cpu/elf.h \
	runtime/device/cpu/object.c runtime/device/cpu/object.h \
	runtime/device/cpu/pages.c runtime/device/cpu/pages.h
libloader_la_LIBADD = -ldl
