stdlibdir = $(pkgdatadir)
nobase_dist_stdlib_DATA = \
	stdlib/_complex.tile \
	stdlib/_ops/cross_entropy.tile \
	stdlib/_ops/cumsum.tile \
	stdlib/_ops/keys.tile \
	stdlib/_ops/norms.tile \
	stdlib/_ops/rows.tile \
	stdlib/_ops/softmax.tile \
	stdlib/_ops/sort.tile \
	stdlib/_ops/sum.tile \
	stdlib/_ops/top_k.tile \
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
	stdlib/ops.tile \
	stdlib/random.tile \
	stdlib/sorting.tile \
	stdlib/special.tile \
	stdlib/vector.tile
