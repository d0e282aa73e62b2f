noinst_LTLIBRARIES += libopt.la
libopt_la_SOURCES = \
	compiler/opt/accesses.c \
	compiler/opt/control.c \
	compiler/opt/cse.c \
	compiler/opt/dce.c \
	compiler/opt/facts.c compiler/opt/facts.h \
	compiler/opt/guard_masks.c \
	compiler/opt/hoist.c \
	compiler/opt/index_bits.c compiler/opt/index_bits.h \
	compiler/opt/mask_bounds.c \
	compiler/opt/opt.c compiler/opt/opt.h compiler/opt/passes.h \
	compiler/opt/refold.c \
	compiler/opt/varying.c
