# Builds a program whose kernels are compiled ahead of time. For a GPU target it needs only libtile and the driver.
TARGET = sm_90a
TILEC = $(shell pkg-config --variable=tilec tile)
CFLAGS += $(shell pkg-config --cflags tile)
LDLIBS += $(shell pkg-config --libs tile)

saxpy: saxpy.o ops.o
saxpy.o: ops.h

ops.c ops.h &: ops.tile instances.txt
	$(TILEC) ops.tile --instances instances.txt --target $(TARGET) --emit c -o ops.c -MD

clean:
	rm -f saxpy *.o ops.c ops.h ops.d
.PHONY: clean

-include ops.d
