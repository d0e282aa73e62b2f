noinst_LTLIBRARIES += libgpuhw.la
libgpuhw_la_SOURCES = \
	compiler/gpu/hw/assembly.c compiler/gpu/hw/assembly.h \
	compiler/gpu/hw/common.c compiler/gpu/hw/common.h \
	compiler/gpu/hw/emulated.c compiler/gpu/hw/emulator_abi.h \
	compiler/gpu/hw/hw.h compiler/gpu/hw/operands.h \
	compiler/gpu/hw/ptx.c \
	compiler/gpu/hw/ptx_global.c compiler/gpu/hw/ptx_global.h
