# What libtile needs to name the compiler's build without loading it.
noinst_LTLIBRARIES += libidentity.la
libidentity_la_SOURCES = compiler/identity.c compiler/identity.h
libidentity_la_CPPFLAGS = $(AM_CPPFLAGS) -DLLVM_LIBRARY='"$(LLVM_LIBRARY)"'
LINT_CPPFLAGS += -DLLVM_LIBRARY='"$(LLVM_LIBRARY)"'

noinst_LTLIBRARIES += libjob.la
libjob_la_SOURCES = compiler/code.h compiler/job.c compiler/job.h compiler/plugin.h compiler/stored.h

noinst_LTLIBRARIES += tile-codegen.la
tile_codegen_la_SOURCES = compiler/plugin.c
tile_codegen_la_LIBADD = libgpu.la libgpuhw.la libcpu.la libllvm.la libopt.la libjob.la libidentity.la libir.la libbase.la
tile_codegen_la_LDFLAGS = $(SHARED_LDFLAGS) $(LLVM_LDFLAGS) -module -avoid-version -Wl,-z,nodelete
