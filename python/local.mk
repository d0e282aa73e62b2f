# pip builds this folder, not make: see docs/python.md.
EXTRA_DIST += MANIFEST.in pyproject.toml setup.py python/build_package.py python/native python/tilec
LINT_CPPFLAGS += -isystem $$($${PYTHON:-python3} -c 'import sysconfig; print(sysconfig.get_path("include"))')
