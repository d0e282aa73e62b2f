# All of the emulator but its device, which needs the plugin.
noinst_LTLIBRARIES += libemu.la
libemu_la_SOURCES = \
	runtime/device/emu/blocks.c \
	runtime/device/emu/copy.c \
	runtime/device/emu/emulator.h \
	runtime/device/emu/fiber.c runtime/device/emu/fiber.h \
	runtime/device/emu/machine.c runtime/device/emu/machine.h \
	runtime/device/emu/mbarrier.c \
	runtime/device/emu/memory.c \
	runtime/device/emu/order.c \
	runtime/device/emu/mma.c runtime/device/emu/mma.h \
	runtime/device/emu/schedule.c \
	runtime/device/emu/sync.c \
	runtime/device/emu/tma.c \
	runtime/device/emu/wgmma.c
libemu_la_LIBADD = -lm

check_LTLIBRARIES += librig.la
librig_la_SOURCES = tests/unit/rig.c tests/unit/rig.h runtime/error.c runtime/interrupt.c
librig_la_CPPFLAGS = $(AM_CPPFLAGS)
librig_la_LIBADD = libemu.la libloader.la libgpuhw.la libllvm.la libjob.la libidentity.la libir.la libbase.la

check_PROGRAMS += tests/unit/test_emu_faults tests/unit/test_hw tests/unit/test_hw_products
tests_unit_test_emu_faults_LDADD = librig.la $(UNIT_LIBS)
tests_unit_test_hw_LDADD = librig.la $(UNIT_LIBS)
tests_unit_test_hw_products_LDADD = librig.la $(UNIT_LIBS)
