# All of the emulator but its device, which needs the plugin.
noinst_LTLIBRARIES += libemu.la
libemu_la_SOURCES = \
	runtime/emu/blocks.c \
	runtime/emu/copy.c \
	runtime/emu/emulator.h \
	runtime/emu/fiber.c runtime/emu/fiber.h \
	runtime/emu/machine.c runtime/emu/machine.h \
	runtime/emu/mbarrier.c \
	runtime/emu/memory.c \
	runtime/emu/order.c \
	runtime/emu/product.c runtime/emu/product.h \
	runtime/emu/schedule.c \
	runtime/emu/sync.c \
	runtime/emu/tma.c \
	runtime/emu/wgmma.c
libemu_la_LIBADD = -lm

check_LTLIBRARIES += librig.la
librig_la_SOURCES = tests/unit/rig.c tests/unit/rig.h runtime/error.c runtime/interrupt.c
librig_la_CPPFLAGS = $(AM_CPPFLAGS)
librig_la_LIBADD = libemu.la libgpuhw.la libllvm.la libjob.la libidentity.la libir.la libbase.la

check_PROGRAMS += tests/unit/test_emu_faults tests/unit/test_hw tests/unit/test_hw_products
tests_unit_test_emu_faults_LDADD = librig.la $(UNIT_LIBS)
tests_unit_test_hw_LDADD = librig.la $(UNIT_LIBS)
tests_unit_test_hw_products_LDADD = librig.la $(UNIT_LIBS)
