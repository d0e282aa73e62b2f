# Builds a program whose kernels are compiled ahead of time. For a GPU target it needs only libtile and the driver.
# Code for sm_90a comes with code for sm_80, so it runs on every supported GPU.
TARGET = $(if $(wildcard /dev/nvidiactl),sm_90a,cpu)
TILEC = $(shell pkg-config --variable=tilec tile)
CFLAGS += $(shell pkg-config --cflags tile)
LDLIBS += $(shell pkg-config --libs tile)

saxpy: saxpy.o ops.o
saxpy.o: ops.h

ops.c ops.h &: ops.tile instances.txt $(TARGET).target
	$(TILEC) ops.tile --instances instances.txt --target $(TARGET) --emit c -o ops.c -MD

# Compiles again when TARGET changes.
$(TARGET).target:
	rm -f *.target && touch $@

clean:
	rm -f saxpy *.o *.target ops.c ops.h ops.d
.PHONY: clean

-include ops.d
