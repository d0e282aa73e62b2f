noinst_LTLIBRARIES += libopt.la
libopt_la_SOURCES = \
	compiler/opt/accesses.c \
	compiler/opt/control.c \
	compiler/opt/cse.c \
	compiler/opt/facts.c compiler/opt/facts.h \
	compiler/opt/guard_masks.c \
	compiler/opt/hoist.c \
	compiler/opt/index_bits.c compiler/opt/index_bits.h \
	compiler/opt/mask_bounds.c \
	compiler/opt/opt.c compiler/opt/opt.h compiler/opt/passes.h \
	compiler/opt/refold.c \
	compiler/opt/split/fold.c \
	compiler/opt/split/piece.c \
	compiler/opt/split/plan.c \
	compiler/opt/split/split.c compiler/opt/split/split.h \
	compiler/opt/split/window.c compiler/opt/split/window.h \
	compiler/opt/split/workspace.c \
	compiler/opt/varying.c
