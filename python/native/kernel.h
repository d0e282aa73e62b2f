/* What kernels and host functions share. */
#ifndef TILE_PYTHON_KERNEL_H
#define TILE_PYTHON_KERNEL_H

#include "native.h"

enum { INLINE_ARGUMENTS = 16 };
enum option { OPTION_GRID, OPTION_STREAM, OPTION_DEPENDENT, OPTION_COUNT };

struct handle {
    tile_kernel *kernel;
    tile_device *device;
};

struct kernel {
    PyObject ob_base;
    vectorcallfunc vectorcall;
    PyObject *name, *parameters, *weak_references;
    PyObject *loader;                             /* the package's _Loader, which keeps modules alive */
    PyObject *identity, *switches;                /* once they are needed: see _Loader.identity_of and hooks.switches */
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
    bool may_divert; /* fail with no exception and nothing done, if the arrays' library must see the call */
};

struct call {
    const struct kernel *self;
    PyObject *const *objects, *names; /* as vectorcall gives them */
    Py_ssize_t positional;
    method *method;
    void *result;
    tile_device *device;
    bool checks_itself;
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
/* A new list of the arrays that the call wrote, or of the others, but for NumPy's. */
PyObject *call_list_arrays(const struct arguments *arguments, bool written);
/* Leaves a call to hooks.divert, unless an exception is set. */
PyObject *kernel_divert(PyObject *self, PyObject *const *objects, Py_ssize_t positional, PyObject *names);
/* A getter, which passes the kernel's name to the loader's method `question`. */
PyObject *kernel_ask_loader(PyObject *object, void *question);
/* Frees the buffer. NULL unless `done`. */
PyObject *take_text(tile_buffer *buffer, bool done);
PyObject *kernel_show_call(PyObject *module, PyObject *function);
PyObject *function_fill(PyObject *self, PyObject *const *objects, Py_ssize_t count, PyObject *names);
/* Whether it fills its memory, so that the two can be made as one array. */
bool result_is_whole(const tile_result *result);
PyObject *function_call(PyObject *self, PyObject *const *objects, size_t flagged_count, PyObject *names);

#define FAST_METHOD(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS

#endif
