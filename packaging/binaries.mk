# Libtool builds the binaries, but does not install them: it cannot take a folder whose name has a space, and it would
# write the prefix into programs, which must work wherever they are moved.

# Libtool makes a shared library only if told where it goes. It writes no system folder into a program.
SHARED_LDFLAGS = -rpath /usr/lib -no-undefined

# $(call install_programs,PROGRAMS,FOLDER). A program that needs libtile is in .libs, behind a script of its name.
install_programs = for program in $(1); do \
	    folder=$$(dirname $$program); real=$$folder/.libs/$$(basename $$program); \
	    [ -f $$real ] || real=$$program; \
	    $(MKDIR_P) "$(2)/$$folder" && $(INSTALL_PROGRAM) $$real "$(2)/$$program" || exit; \
	done

install-exec-local: libtile.la tile-codegen.la tilec tilerun
	$(MKDIR_P) '$(DESTDIR)$(libdir)' '$(DESTDIR)$(pkglibdir)'
	. ./libtile.la && set -- $$library_names && real=$$1 && shift && \
	    $(INSTALL_PROGRAM) .libs/$$real '$(DESTDIR)$(libdir)' && \
	    for link; do ln -sf $$real "$(DESTDIR)$(libdir)/$$link" || exit; done
	$(INSTALL_PROGRAM) .libs/tile-codegen.so '$(DESTDIR)$(pkglibdir)'
	$(call install_programs,tilec tilerun,$(DESTDIR)$(bindir))

uninstall-local:
	rm -f '$(DESTDIR)$(libdir)'/libtile.so* '$(DESTDIR)$(pkglibdir)/tile-codegen.so'
	rm -f '$(DESTDIR)$(bindir)/tilec' '$(DESTDIR)$(bindir)/tilerun'
	rm -rf '$(DESTDIR)$(pkglibexecdir)'

# Puts the test programs where `tests/run --prefix` looks for them.
install-tests: $(check_PROGRAMS) tests/toolserver
	$(call install_programs,$^,$(DESTDIR)$(pkglibexecdir))
.PHONY: install-tests
