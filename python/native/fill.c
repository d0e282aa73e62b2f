/* Calling a host function whose results go to memory that its caller has allocated, as XLA does. */
#include "kernel.h"

struct filling {
    bool keeps;
    size_t count;
    char **addresses; /* for all the new memory that each result is the first in; else NULL */
    tile_arg *supplied;
    tile_result *results;
};

static tile_status do_fill(struct call *call, tile_error *err)
{
    struct filling *filling = call->result;
    size_t count = filling->count;
    tile_call_opts opts = { .size = sizeof opts, .stream = call->opts.stream, .keep = filling->keeps };
    tile_result *shapes = filling->results, *results = shapes + filling->count;
    tile_status status = tile_call_shapes(call->kernel, call->args, call->count, &opts, shapes, &count, err);
    if (status != TILE_OK)
        return status;
    for (size_t i = 0; i < count; i++) {
        const tile_result *one = &shapes[i];
        bool fits = filling->addresses[i] && one->owner == (int64_t)i && result_is_whole(one);
        filling->supplied[i] =
            fits ? tile_array(filling->addresses[i], one->dtype, one->rank, one->shape, one->strides) : tile_none();
    }
    opts.supplied = filling->supplied;
    opts.nsupplied = count;
    status = tile_call(call->kernel, call->args, call->count, &opts, results, &count, err);
    if (status != TILE_OK)
        return status;
    for (size_t i = 0; status == TILE_OK && i < count; i++)
        if (filling->addresses[i] && results[i].memory)
            status = tile_copy_async(call->device, filling->addresses[i], results[i].memory, results[i].bytes,
                                     opts.stream, err);
    tile_results_free(call->device, results, count, opts.stream);
    return status;
}

PyObject *function_fill(PyObject *self, PyObject *const *objects, Py_ssize_t count, PyObject *names)
{
    if (count < 2 || !PyTuple_Check(objects[1]))
        return raise_argument_error("_fill first takes whether to keep, and a tuple of addresses");
    struct filling filling = { .keeps = objects[0] == Py_True, .count = PyTuple_GET_SIZE(objects[1]) };
    filling.addresses = PyMem_Calloc(filling.count, sizeof *filling.addresses);
    filling.supplied = PyMem_Calloc(filling.count, sizeof *filling.supplied);
    filling.results = PyMem_Calloc(2 * filling.count, sizeof *filling.results);
    if (!filling.addresses || !filling.supplied || !filling.results)
        PyErr_NoMemory();
    for (size_t i = 0; i < filling.count && !PyErr_Occurred(); i++)
        filling.addresses[i] = PyLong_AsVoidPtr(PyTuple_GET_ITEM(objects[1], i));
    bool done = !PyErr_Occurred() && kernel_perform(self, objects + 2, count - 2, names, NULL,
                                                    &(struct verb){ .method = do_fill, .runs = true }, &filling);
    PyMem_Free(filling.addresses);
    PyMem_Free(filling.supplied);
    PyMem_Free(filling.results);
    return done ? Py_NewRef(Py_None) : NULL;
}
