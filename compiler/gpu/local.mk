noinst_LTLIBRARIES += libgpu.la
libgpu_la_SOURCES = \
	compiler/gpu/addressing.c \
	compiler/gpu/addressing.h \
	compiler/gpu/assign.c \
	compiler/gpu/emit.h \
	compiler/gpu/emit_access.c \
	compiler/gpu/emit_control.c \
	compiler/gpu/emit_fold.c \
	compiler/gpu/emit_kernel.c \
	compiler/gpu/emit_mma.c \
	compiler/gpu/emit_operands.c \
	compiler/gpu/emit_order.c \
	compiler/gpu/emit_pick.c \
	compiler/gpu/emit_rings.c \
	compiler/gpu/emit_scalar.c \
	compiler/gpu/emit_shared.c \
	compiler/gpu/emit_tma.c \
	compiler/gpu/emit_values.c \
	compiler/gpu/emit_wgmma.c \
	compiler/gpu/emit_words.c \
	compiler/gpu/explain.c \
	compiler/gpu/generate.c \
	compiler/gpu/gpu.h \
	compiler/gpu/layout.c \
	compiler/gpu/layout.h \
	compiler/gpu/legalize.c \
	compiler/gpu/plan.h \
	compiler/gpu/products.c \
	compiler/gpu/resources.c \
	compiler/gpu/rewrite.h \
	compiler/gpu/rotate.c \
	compiler/gpu/schedule.c \
	compiler/gpu/staging.c \
	compiler/gpu/survey.c \
	compiler/gpu/swizzle.c \
	compiler/gpu/swizzle.h \
	compiler/gpu/tma.c
