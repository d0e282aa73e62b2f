/* What kernels and host functions share. */
#ifndef TILE_PYTHON_KERNEL_H
#define TILE_PYTHON_KERNEL_H

#include "native.h"

enum { INLINE_ARGUMENTS = 16 };
enum option { OPTION_GRID, OPTION_STREAM, OPTION_DEPENDENT, OPTION_COUNT };

struct handle {
    tile_kernel *kernel;
    const tile_device *device;
};

struct kernel {
    PyObject ob_base;
    vectorcallfunc vectorcall;
    PyObject *name, *parameters;
    PyObject *loader;                             /* the package's _Loader, which keeps modules alive */
    const char *option_names[OPTION_COUNT];       /* "" for one that it lacks */
    struct handle handles[MAX_GPUS - PLACE_HOST]; /* by place, once used */
};

struct call;

/* Runs without the interpreter's lock. */
typedef tile_status method(struct call *call, tile_error *err);

/* What a method of a kernel does. */
struct verb {
    method *method;
    bool runs;          /* the kernel */
    bool checks_itself; /* for asserts that have failed on its own device */
    /* Each may be NULL. They have the lock, come before and after `method`, and give false with an exception set. */
    bool (*prepare)(struct call *call), (*finish)(struct call *call);
};

struct call {
    const struct kernel *self;
    PyObject *const *objects, *names; /* as vectorcall gives them */
    Py_ssize_t positional;
    method *method;
    void *result;
    const tile_device *checks_itself; /* for failed asserts, or NULL */
    struct arguments converted;
    tile_kernel *kernel;
    tile_grid grid;
    tile_launch_opts opts;
    tile_arg *args;
    size_t count;
    tile_arg few[INLINE_ARGUMENTS];
};

/* Converts the arguments, finds the kernel for their device, and does as `verb` says. `form` is NULL unless the kernel
 * is to be emitted. False with an exception set. */
bool kernel_perform(PyObject *self, PyObject *const *objects, Py_ssize_t positional, PyObject *names, const char *form,
                    const struct verb *verb, void *result);
/* A new reference to what was given for an argument, or for an item within one. */
PyObject *call_object_of(const struct call *call, const tile_arg *arg);
PyObject *function_call(PyObject *self, PyObject *const *objects, size_t flagged_count, PyObject *names);

#define FAST_METHOD(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS

#endif
