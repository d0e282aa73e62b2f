AC_INIT([tilec], [0.1.0])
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

dnl Check is linked statically where it can be, so that the test programs run on hosts that lack it.
PKG_CHECK_MODULES_STATIC([CHECK], [check], [have_check=yes], [have_check=no])
AS_IF([test -f "$($CC -print-file-name=libsubunit.a)"],
      [CHECK_LIBS=$(echo "$CHECK_LIBS" | sed 's/-lsubunit/-l:libsubunit.a/')])

AC_ARG_VAR([LLVM_CONFIG], [the llvm-config of the LLVM to build with])
AC_PATH_PROGS([LLVM_CONFIG], [llvm-config-22 llvm-config])
AS_IF([test -z "$LLVM_CONFIG"], [AC_MSG_ERROR([LLVM is needed (Debian: llvm-22-dev)])])
AC_SUBST([LLVM_CPPFLAGS], ["-isystem $($LLVM_CONFIG --includedir)"])
AC_SUBST([LLVM_LIBS], ["$($LLVM_CONFIG --ldflags) $($LLVM_CONFIG --link-shared --libs)"])
AC_SUBST([LLVM_LIBRARY], ["$($LLVM_CONFIG --link-shared --libfiles)"])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
WARNING_CFLAGS="-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes"
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])
AC_SUBST([WARNING_CFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
