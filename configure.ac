AC_INIT([tilec], [0.2.0])
AC_CONFIG_SRCDIR([compiler/ir/ir.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-pax -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static dlopen])
PKG_PROG_PKG_CONFIG

AC_CHECK_PROGS([FLEX], [flex])
AC_CHECK_PROGS([BISON], [bison])
AS_IF([test -z "$FLEX" || test -z "$BISON"], [AC_MSG_ERROR([flex and bison are needed])])
AC_CHECK_HEADER([xxhash.h], [], [AC_MSG_ERROR([xxhash.h is needed (Debian: libxxhash-dev)])])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.12], [],
                  [AC_MSG_ERROR([Jansson is needed, for the language server (Debian: libjansson-dev)])])

dnl Check is linked statically where it can be, so that the test programs run on hosts that lack it.
PKG_CHECK_MODULES_STATIC([CHECK], [check], [have_check=yes], [have_check="no: make check needs it (Debian: check)"])
AS_IF([test -f "$($CC -print-file-name=libsubunit.a)"],
      [CHECK_LIBS=$(echo "$CHECK_LIBS" | sed 's/-lsubunit/-l:libsubunit.a/')])

AC_ARG_VAR([LLVM_CONFIG], [the llvm-config of the LLVM to build with, version 19 to 22])
AS_IF([test -z "$LLVM_CONFIG"],
      [AC_PATH_PROGS([LLVM_CONFIG], [llvm-config-22 llvm-config-21 llvm-config-20 llvm-config-19 llvm-config], [false])])
llvm_version=$($LLVM_CONFIG --version 2>/dev/null)
AS_CASE([$llvm_version], [19.*|20.*|21.*|22.*], [],
        [AC_MSG_ERROR([LLVM 19 to 22 is needed, and ${llvm_version:-none} was found.
Install one (Debian: llvm-22-dev), or set LLVM_CONFIG.])])
AS_CASE([$($LLVM_CONFIG --targets-built)], [*NVPTX*], [], [AC_MSG_ERROR([this LLVM lacks the NVPTX target])])
AS_IF([test ! -f "$($LLVM_CONFIG --includedir)/llvm-c/Core.h"],
      [AC_MSG_ERROR([LLVM's headers are needed (Debian: llvm-${llvm_version%%.*}-dev)])])
AC_SUBST([LLVM_CPPFLAGS], ["-isystem $($LLVM_CONFIG --includedir)"])
AC_ARG_ENABLE([static-llvm],
    [AS_HELP_STRING([--enable-static-llvm], [link what is used of LLVM into the compiler, which then needs none installed])])
AS_IF([test "$enable_static_llvm" = yes], [
    llvm_parts='native nvptx orcjit passes linker bitreader irreader'
    AS_IF([llvm_libs=$($LLVM_CONFIG --link-static --libs --system-libs $llvm_parts)], [],
          [AC_MSG_ERROR([this LLVM has no static libraries])])
    LLVM_LIBS="$($LLVM_CONFIG --ldflags) $(echo $llvm_libs) -lstdc++"
    LLVM_LDFLAGS='-Wl,--exclude-libs,ALL -Wl,--gc-sections'
], [
    dnl The real file, since the link to it comes with LLVM's headers, which a host that only runs kernels lacks.
    AS_IF([LLVM_LIBRARY=$(realpath -e "$($LLVM_CONFIG --link-shared --libfiles)")], [],
          [AC_MSG_ERROR([this LLVM has no shared library (LLVM_BUILD_LLVM_DYLIB)])])
    LLVM_LIBS="$($LLVM_CONFIG --ldflags) $($LLVM_CONFIG --link-shared --libs)"
    dnl An LLVM that the loader would not find needs a run path. Libtool would drop one that was in LLVM_LIBS.
    llvm_loaded=$(PATH=$PATH:/sbin ldconfig -p 2>/dev/null | sed -n "\|/${LLVM_LIBRARY##*/}\$|{s/.* => //p;q;}")
    AS_IF([test "$llvm_loaded" -ef "$LLVM_LIBRARY"], [], [LLVM_LDFLAGS="-Wl,-rpath,${LLVM_LIBRARY%/*}"])
])
AC_SUBST([LLVM_LIBRARY])
AC_SUBST([LLVM_LIBS])
AC_SUBST([LLVM_LDFLAGS])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
WARNING_CFLAGS="-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes"
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])
AC_SUBST([WARNING_CFLAGS])

AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers@<:@=LIST@:>@], [build with -fsanitize=LIST; address,undefined by default])],
    [], [enable_sanitizers=no])
AS_IF([test "$enable_sanitizers" = yes], [enable_sanitizers=address,undefined])
AS_IF([test "$enable_sanitizers" != no],
      [SANITIZER_CFLAGS="-fsanitize=$enable_sanitizers -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AC_ARG_ENABLE([fuzzers], [AS_HELP_STRING([--enable-fuzzers], [build the libFuzzer targets; needs CC=clang])],
    [], [enable_fuzzers=no])
dnl Tracing comparisons would make the parser three times as slow; the fuzzers have dictionaries instead.
AS_IF([test "$enable_fuzzers" = yes],
      [SANITIZER_CFLAGS="$SANITIZER_CFLAGS -fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp,stack-depth"
       SANITIZER_CFLAGS="$SANITIZER_CFLAGS -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION"])
AM_CONDITIONAL([FUZZERS], [test "$enable_fuzzers" = yes])
AC_SUBST([SANITIZER_CFLAGS])
AS_IF([test -n "$SANITIZER_CFLAGS"], [
    plain_CFLAGS=$CFLAGS
    CFLAGS="$CFLAGS $SANITIZER_CFLAGS"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([], [])], [], [AC_MSG_ERROR([$CC cannot build with $SANITIZER_CFLAGS])])
    CFLAGS=$plain_CFLAGS])

dnl The build needs no CUDA toolkit; this is only for the summary.
AC_PATH_PROG([PTXAS], [ptxas], [], [$PATH$PATH_SEPARATOR${CUDA_HOME:-/usr/local/cuda}/bin])

AC_CONFIG_FILES([Makefile tile-uninstalled.pc:packaging/tile-uninstalled.pc.in])
AC_OUTPUT

AC_MSG_NOTICE([summary

  $PACKAGE_STRING, to be installed under $prefix
  C compiler:    $CC $CFLAGS
  LLVM:          $llvm_version ($LLVM_CONFIG)
  CUDA toolkit:  ${PTXAS:-none: GPU kernels run, but not those that need its math library}
  Check library: $have_check
  Sanitizers:    $enable_sanitizers
  Fuzzers:       $enable_fuzzers
])
