stdlibdir = $(pkgdatadir)
nobase_dist_stdlib_DATA = \
	stdlib/_complex.tile \
	stdlib/compare.tile \
	stdlib/core.tile \
	stdlib/kernels/_cpu.tile \
	stdlib/kernels/_online_softmax.tile \
	stdlib/kernels/_products.tile \
	stdlib/kernels/_rows.tile \
	stdlib/kernels/_shapes.tile \
	stdlib/kernels/add.tile \
	stdlib/kernels/attention.tile \
	stdlib/kernels/layer_norm.tile \
	stdlib/kernels/matmul.tile \
	stdlib/kernels/rms_norm.tile \
	stdlib/kernels/softmax.tile \
	stdlib/kernels/transpose.tile \
	stdlib/masked.tile \
	stdlib/math.tile \
	stdlib/random.tile \
	stdlib/sorting.tile \
	stdlib/special.tile \
	stdlib/vector.tile
