/* tilec._native: the part of the Python package that calls libtile, and all that a warm launch runs. */
#ifndef TILE_PYTHON_NATIVE_H
#define TILE_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>
#include <tile.h>

/* Where an argument can be used: a GPU's ordinal, or one of these. */
enum { PLACE_ANY = -2, PLACE_HOST = -1, MAX_GPUS = 64 };

/* The functions of the package that this module calls. Set once, on import. */
extern struct hooks {
    PyObject *adapt;         /* (object, stream or None) -> something that arguments_convert knows */
    PyObject *stream_handle; /* (object) -> int */
    PyObject *make_error;    /* (status, message) -> exception */
} hooks;

/* Each sets the exception, and returns NULL. */
PyObject *raise_tile_error(const tile_error *err);
PyObject *raise_argument_error(const char *format, ...);

/* An argument that Python code has worked out. */
struct value {
    PyObject ob_base;
    tile_arg arg;
    int place;
    PyObject *stream; /* that on which the array is ready, or NULL */
    PyObject *owner;  /* keeps alive what `arg` points at */
    int64_t shape[TILE_MAX_RANK], strides[TILE_MAX_RANK];
};

extern PyTypeObject value_type, kernel_type;
extern PyMethodDef value_functions[], argument_functions[];

/* The arguments of one call, as far as they have been converted. */
struct arguments {
    int place;
    enum { STREAM_OPEN, STREAM_GIVEN, STREAM_OF_TENSORS, STREAM_OF_OTHERS } stream_source;
    void *stream;
    PyObject *kept; /* a list of what must outlive the call, or NULL */
};

/* These return false or NULL with an exception set. */
bool arguments_convert(struct arguments *arguments, PyObject *object, tile_arg *arg);
tile_arg *arguments_allocate(struct arguments *arguments, Py_ssize_t count);
bool stream_convert(PyObject *object, void **stream);

#define DEVICE_CAPSULE "tile_device"
#define MODULE_CAPSULE "tile_module"

#endif
