# Builds run.c with the model compiled ahead of time, for the instances that export.py lists.
TARGET = $(if $(wildcard /dev/nvidiactl),sm_90a,cpu)
TILEC = $(shell pkg-config --variable=tilec tile)
CFLAGS += $(shell pkg-config --cflags tile)
LDLIBS += $(shell pkg-config --libs tile)

run: run.o llama.o
run.o: llama.h

llama.c llama.h &: llama.tile instances.txt $(TARGET).target
	$(TILEC) llama.tile --instances instances.txt --target $(TARGET) --emit c -o llama.c -MD

# Compiles again when TARGET changes.
$(TARGET).target:
	rm -f *.target && touch $@

clean:
	rm -f run *.o *.target llama.c llama.h llama.d
.PHONY: clean

-include llama.d
