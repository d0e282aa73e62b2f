# Compiles a def to a PTX device function, and links it into a CUDA C program, which needs no libtile.
ARCH = sm_90
TILEC = $(shell pkg-config --variable=tilec tile)
NVCC = nvcc

apply: apply.cu revenue.o
	$(NVCC) -arch=$(ARCH) -rdc=true $^ -o $@

revenue.o: revenue.ptx
	$(NVCC) -arch=$(ARCH) -dc $< -o $@

# PTX for sm_80 suits every later GPU too.
revenue.ptx: revenue.tile
	$(TILEC) $< --function revenue sale=Sale --target sm_80 -o $@

clean:
	rm -f apply revenue.o revenue.ptx
.PHONY: clean
