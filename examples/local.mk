EXAMPLES = $(wildcard $(srcdir)/examples/*.tile) \
	examples/callback.c examples/graph.cpp examples/host.c \
	examples/aot/CMakeLists.txt examples/aot/Makefile examples/aot/instances.txt examples/aot/ops.tile examples/aot/saxpy.c \
	examples/llama/Makefile examples/llama/README.md examples/llama/llama.tile examples/llama/run.c \
	$(wildcard $(srcdir)/examples/llama/*.py) \
	examples/nullable/Makefile examples/nullable/apply.cu examples/nullable/revenue.tile \
	examples/training/gpt.py examples/training/train.py

check_PROGRAMS += examples/callback examples/host
examples_callback_LDADD = libtile.la
examples_host_LDADD = libtile.la
