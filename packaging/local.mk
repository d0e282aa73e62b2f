# Installed files find each other by relative paths, so that the whole tree can be moved.
relative = $(shell realpath --canonicalize-missing --no-symlinks --relative-to='$(1)' '$(2)')

pkgconfigdir = $(libdir)/pkgconfig
cmakedir = $(libdir)/cmake/tile
completiondir = $(datadir)/bash-completion/completions
vimdir = $(datadir)/vim/vimfiles
vimsyntaxdir = $(vimdir)/syntax
vimdetectdir = $(vimdir)/ftdetect
editorsdir = $(pkgdatadir)/editors

# Outside /usr, the loader would not find libtile unless told.
link_with_path = -Wl,-rpath,$${libdir}
run_path = $(if $(filter /usr/lib% /lib/% /lib64/%,$(firstword $(libdir))/),,$(link_with_path))

pkgconfig_DATA = packaging/tile.pc
cmake_DATA = packaging/tile-config.cmake packaging/tile-config-version.cmake
dist_completion_DATA = packaging/completion/tilec
dist_vimsyntax_DATA = packaging/vim/syntax/tile.vim
dist_vimdetect_DATA = packaging/vim/ftdetect/tile.vim
dist_editors_DATA = packaging/tile.tmLanguage.json

$(pkgconfig_DATA) $(cmake_DATA): packaging/%: packaging/%.in Makefile
	$(AM_V_GEN)$(MKDIR_P) packaging && sed \
	    -e 's|@VERSION[@]|$(VERSION)|' \
	    -e 's|@RUN_PATH[@]|$(run_path)|' \
	    -e 's|@LIB_TO_INCLUDE[@]|$(call relative,$(libdir),$(includedir))|' \
	    -e 's|@LIB_TO_BIN[@]|$(call relative,$(libdir),$(bindir))|' $< >$@
CLEANFILES += $(pkgconfig_DATA) $(cmake_DATA)
EXTRA_DIST += packaging/tile.pc.in packaging/tile-config.cmake.in packaging/tile-config-version.cmake.in
EXTRA_DIST += debian/changelog debian/control debian/rules debian/source/format $(wildcard $(srcdir)/debian/*.install)

install-data-hook:
	ln -sf tilec '$(DESTDIR)$(completiondir)/tilerun'
uninstall-hook:
	rm -f '$(DESTDIR)$(completiondir)/tilerun'

dist-hook:
	find '$(distdir)' -name __pycache__ -prune -exec rm -r {} +

check_PROGRAMS += tests/unit/test_abi
tests_unit_test_abi_LDADD = $(UNIT_LIBS)
