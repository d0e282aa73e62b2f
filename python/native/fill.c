/* Calling a host function whose results go to memory that its caller has allocated, as XLA does. */
#include "kernel.h"

struct filling {
    bool keeps;
    size_t count;
    tile_arg *memory; /* an array for all the new memory that each result is the first in; else None */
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
        const tile_arg *memory = &filling->memory[i];
        bool is_given = memory->kind == TILE_KIND_ARRAY;
        if (is_given && (one->owner != (int64_t)i ||
                         one->bytes != memory->as.array.shape[0] * tile_dtype_size(memory->as.array.dtype))) {
            snprintf(err->message, sizeof err->message,
                     "'%s' of '%s' has another size on %s than on the device that it was traced for", one->name,
                     tile_kernel_name(call->kernel), tile_device_name(call->device));
            return err->status = TILE_EARG;
        }
        bool fits = is_given && result_is_whole(one);
        filling->supplied[i] =
            fits ? tile_array(memory->as.array.data, one->dtype, one->rank, one->shape, one->strides) : tile_none();
    }
    opts.supplied = filling->supplied;
    opts.nsupplied = count;
    status = tile_call(call->kernel, call->args, call->count, &opts, results, &count, err);
    if (status != TILE_OK)
        return status;
    for (size_t i = 0; status == TILE_OK && i < count; i++)
        if (filling->memory[i].kind == TILE_KIND_ARRAY && results[i].memory)
            status = tile_copy_async(call->device, filling->memory[i].as.array.data, results[i].memory,
                                     results[i].bytes, opts.stream, err);
    tile_results_free(call->device, results, count, opts.stream);
    return status;
}

PyObject *function_fill(PyObject *self, PyObject *const *objects, Py_ssize_t count, PyObject *names)
{
    if (count < 2 || !PyTuple_Check(objects[1]))
        return raise_argument_error("_fill first takes whether to keep, and a tuple of vectors and Nones");
    struct filling filling = { .keeps = objects[0] == Py_True, .count = PyTuple_GET_SIZE(objects[1]) };
    filling.memory = PyMem_Calloc(filling.count, sizeof *filling.memory);
    filling.supplied = PyMem_Calloc(filling.count, sizeof *filling.supplied);
    filling.results = PyMem_Calloc(2 * filling.count, sizeof *filling.results);
    if (!filling.memory || !filling.supplied || !filling.results)
        PyErr_NoMemory();
    for (size_t i = 0; i < filling.count && !PyErr_Occurred(); i++) {
        const struct value *value = (struct value *)PyTuple_GET_ITEM(objects[1], i);
        bool is_vector =
            Py_IS_TYPE(value, &value_type) && value->arg.kind == TILE_KIND_ARRAY && value->arg.as.array.rank == 1;
        filling.memory[i] = is_vector ? value->arg : tile_none();
    }
    bool done = !PyErr_Occurred() && kernel_perform(self, objects + 2, count - 2, names, NULL,
                                                    &(struct verb){ .method = do_fill, .runs = true }, &filling);
    PyMem_Free(filling.memory);
    PyMem_Free(filling.supplied);
    PyMem_Free(filling.results);
    return done ? Py_NewRef(Py_None) : NULL;
}
