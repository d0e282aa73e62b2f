/* Host functions. Their new arrays are made by the first array's library: plain tensors here, and the rest by a
 * _results.Maker. */
#include "kernel.h"
#include "tensor.h"

enum { INLINE_RESULTS = 8 };

/* New memory, as one of the two. */
struct made {
    void *tensor;
    PyObject *array;
};

struct manner {
    bool keeps, only_shapes, may_divert, lists_writes;
};

struct outcome {
    struct manner how;
    bool makes_tensors;
    struct call *call;
    PyObject *maker; /* once it is needed */
    size_t count, room;
    tile_result *results;
    struct made *made, temporaries; /* the first is by result */
    PyObject *error[3];             /* what the maker raised */
    PyObject *returned;
    tile_result few_results[INLINE_RESULTS];
    struct made few_made[INLINE_RESULTS];
};

static const tile_arg *first_array(const tile_arg *args, size_t count)
{
    for (const tile_arg *arg = args; arg < args + count; arg++) {
        bool is_sequence = arg->kind == TILE_KIND_TUPLE || arg->kind == TILE_KIND_LIST;
        const tile_arg *found = is_sequence ? first_array(arg->as.sequence.items, arg->as.sequence.count) : arg;
        if (found && found->kind == TILE_KIND_ARRAY)
            return found;
    }
    return NULL;
}

/* A borrowed reference. */
static PyObject *find_maker(struct outcome *outcome)
{
    const struct call *call = outcome->call;
    const tile_arg *first = first_array(call->args, call->count);
    if (!outcome->maker)
        outcome->maker = call_hook(hooks.maker, "(ONiKO)", call->self->loader,
                                   first ? call_object_of(call, first) : Py_NewRef(Py_None), call->converted.place,
                                   (unsigned long long)(uintptr_t)call->converted.stream,
                                   outcome->how.only_shapes ? Py_True : Py_False);
    return outcome->maker;
}

static PyObject *tuple_of(const int64_t *integers, int count)
{
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(integers[i]);
        if (item)
            PyTuple_SET_ITEM(tuple, i, item);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

/* A new reference to a method of the maker. */
static PyObject *maker_method(struct outcome *outcome, const char *name)
{
    PyObject *maker = find_maker(outcome);
    return maker ? PyObject_GetAttrString(maker, name) : NULL;
}

static size_t bytes_of(const tile_result *result)
{
    size_t bytes = tile_dtype_size(result->dtype);
    for (int axis = 0; axis < result->rank; axis++)
        bytes *= (size_t)result->shape[axis];
    return bytes;
}

bool result_is_whole(const tile_result *result)
{
    for (int axis = 0; axis < result->rank; axis++)
        if (result->strides[axis] < 0)
            return false;
    return !result->argument && bytes_of(result) == result->bytes;
}

/* With the lock. The maker gives the array and its address. */
static void *make_array(struct outcome *outcome, const tile_result *array, struct made *made)
{
    PyObject *method = maker_method(outcome, "allocate");
    PyObject *pair =
        method ? call_hook(method, "(KN)", (unsigned long long)array->dtype, tuple_of(array->shape, array->rank))
               : NULL;
    Py_XDECREF(method);
    unsigned long long address = 0;
    if (pair && PyArg_ParseTuple(pair, "OK", &made->array, &address))
        Py_INCREF(made->array);
    Py_XDECREF(pair);
    return (void *)(uintptr_t)address;
}

static void *allocate(void *context, size_t bytes, const tile_result *result)
{
    struct outcome *outcome = context;
    struct made *made = result ? &outcome->made[result - outcome->results] : &outcome->temporaries;
    tile_result raw;
    if (!result || !result_is_whole(result)) {
        raw = (tile_result){ .rank = 1, .dtype = TILE_UINT8, .shape = { (int64_t)bytes }, .strides = { 1 } };
        result = &raw;
    }
    if (outcome->makes_tensors && (made->tensor = tensor_new(result->dtype, result->rank, result->shape,
                                                             result->strides, outcome->call->converted.place)))
        return tensor_address(made->tensor);
    PyGILState_STATE state = PyGILState_Ensure();
    void *address = make_array(outcome, result, made);
    PyErr_Fetch(&outcome->error[0], &outcome->error[1], &outcome->error[2]);
    PyGILState_Release(state);
    return address;
}

static bool prepare(struct call *call)
{
    struct outcome *outcome = call->result;
    const struct arguments *arguments = &call->converted;
    outcome->call = call;
    outcome->makes_tensors = !outcome->how.only_shapes && arguments->has_tensors && !arguments->has_others &&
                             (arguments->place == PLACE_HOST || arguments->stream_source == STREAM_OF_TENSORS) &&
                             arguments->uses->arg == first_array(call->args, call->count) &&
                             (outcome->how.may_divert || !tensors_are_watched());
    return true;
}

static bool make_room(struct outcome *outcome)
{
    tile_result *results = PyMem_RawCalloc(outcome->count, sizeof *results + sizeof *outcome->made);
    if (!results)
        return false;
    outcome->results = results;
    outcome->made = (struct made *)(results + outcome->count);
    outcome->room = outcome->count;
    return true;
}

static tile_status do_call(struct call *call, tile_error *err)
{
    struct outcome *outcome = call->result;
    tile_call_opts opts = { .size = sizeof opts,
                            .stream = call->opts.stream,
                            .writes = call->opts.writes,
                            .allocator = { allocate, NULL, outcome },
                            .keep = outcome->how.keeps };
    for (;;) {
        outcome->count = outcome->room;
        tile_status status = (outcome->how.only_shapes ? tile_call_shapes : tile_call)(
            call->kernel, call->args, call->count, &opts, outcome->results, &outcome->count, err);
        if (outcome->count <= outcome->room || !make_room(outcome))
            return status;
    }
}

static PyObject *made_object(struct made *made)
{
    if (made->tensor && !made->array)
        made->array = tensor_wrap(made->tensor);
    return Py_XNewRef(made->array);
}

static bool is_all_of(const tile_result *result, const tile_arg *array)
{
    bool same = !result->offset && result->dtype == array->as.array.dtype && result->rank == array->as.array.rank;
    for (int64_t axis = result->rank - 1, dense = 1; same && axis >= 0; dense *= result->shape[axis--])
        same = result->shape[axis] == array->as.array.shape[axis] &&
               (result->shape[axis] < 2 ||
                result->strides[axis] == (array->as.array.strides ? array->as.array.strides[axis] : dense));
    return same;
}

static bool is_alike(const tile_result *a, const tile_result *b)
{
    tile_arg array = tile_result_named(b);
    return !b->offset && is_all_of(a, &array);
}

static bool is_in_c_order(const tile_result *result)
{
    tile_arg dense = tile_array(NULL, result->dtype, result->rank, result->shape, NULL);
    return is_all_of(result, &dense);
}

/* Takes `base`, which may be NULL after a failure. */
static PyObject *make_result(struct outcome *outcome, PyObject *base, const tile_result *result)
{
    PyObject *method = base ? maker_method(outcome, "result") : NULL;
    PyObject *array =
        method ? call_hook(method, "(OLKNN)", base, (long long)result->offset, (unsigned long long)result->dtype,
                           tuple_of(result->shape, result->rank), tuple_of(result->strides, result->rank))
               : NULL;
    Py_XDECREF(method);
    Py_XDECREF(base);
    return array;
}

static PyObject *result_object(struct outcome *outcome, const tile_result *result)
{
    const tile_arg *argument = result->argument;
    if (argument && (result->kind != TILE_KIND_ARRAY || is_all_of(result, argument)))
        return call_object_of(outcome->call, argument);
    if (result->kind != TILE_KIND_ARRAY)
        return value_from_constant(&result->value);
    if (outcome->how.only_shapes || !bytes_of(result))
        return make_result(outcome, Py_NewRef(Py_None), result);
    PyObject *base = argument ? call_object_of(outcome->call, argument) : made_object(&outcome->made[result->owner]);
    const tile_result *owner = argument ? NULL : &outcome->results[result->owner];
    if (owner && result_is_whole(owner) && (result == owner || is_alike(result, owner)) &&
        (outcome->made[result->owner].tensor || is_in_c_order(owner)))
        return base;
    return make_result(outcome, base, result);
}

/* What is kept follows the results, whose names count from "result0" unless there is just "result". */
static size_t count_results(const struct outcome *outcome, bool *is_tuple)
{
    char name[32];
    *is_tuple = outcome->count && strcmp(outcome->results->name, "result0") == 0;
    if (!outcome->how.keeps || !*is_tuple)
        return outcome->how.keeps ? outcome->count && strcmp(outcome->results->name, "result") == 0 : outcome->count;
    for (size_t count = 1;; count++) {
        snprintf(name, sizeof name, "result%zu", count);
        if (count == outcome->count || strcmp(outcome->results[count].name, name) != 0)
            return count;
    }
}

static PyObject *kept_objects(struct outcome *outcome, PyObject *const *results, size_t count)
{
    PyObject *kept = PyDict_New();
    for (const tile_result *one = outcome->results + count; kept && one < outcome->results + outcome->count; one++) {
        size_t same = 0;
        while (same < count && one->name != outcome->results[same].name)
            same++;
        PyObject *object = same < count ? Py_NewRef(results[same]) : result_object(outcome, one);
        if (!object || PyDict_SetItemString(kept, one->name, object))
            Py_CLEAR(kept);
        Py_XDECREF(object);
    }
    return kept;
}

static bool finish(struct call *call)
{
    struct outcome *outcome = call->result;
    PyObject *waited = outcome->maker ? PyObject_CallMethod(outcome->maker, "finish", NULL) : Py_NewRef(Py_None);
    if (!waited)
        return false;
    Py_DECREF(waited);
    bool is_tuple;
    size_t count = count_results(outcome, &is_tuple);
    PyObject *returned = is_tuple ? PyTuple_New((Py_ssize_t)count)
                         : count  ? result_object(outcome, outcome->results)
                                  : Py_NewRef(Py_None);
    for (size_t i = 0; is_tuple && returned && i < count; i++) {
        PyObject *item = result_object(outcome, &outcome->results[i]);
        if (item)
            PyTuple_SET_ITEM(returned, i, item);
        else
            Py_CLEAR(returned);
    }
    if (returned && outcome->how.keeps) {
        PyObject *kept = kept_objects(outcome, is_tuple ? PySequence_Fast_ITEMS(returned) : &returned, count);
        returned = Py_BuildValue("(NN)", returned, kept);
    }
    if (returned && outcome->how.lists_writes)
        returned = Py_BuildValue("(NN)", returned, call_list_arrays(&call->converted, true));
    return (outcome->returned = returned);
}

static void let_go(struct made *made)
{
    if (made->tensor)
        tensor_drop(made->tensor);
    Py_XDECREF(made->array);
}

static PyObject *perform(PyObject *self, PyObject *const *objects, Py_ssize_t count, PyObject *names, struct manner how)
{
    struct outcome outcome; /* too large to zero */
    memset(&outcome, 0, offsetof(struct outcome, few_results));
    outcome.how = how;
    outcome.room = INLINE_RESULTS;
    outcome.results = outcome.few_results;
    outcome.made = memset(outcome.few_made, 0, sizeof outcome.few_made);
    kernel_perform(self, objects, count, names, NULL,
                   &(struct verb){ do_call, !how.only_shapes, false, prepare, finish, how.may_divert }, &outcome);
    if (outcome.error[0])
        PyErr_Restore(outcome.error[0], outcome.error[1], outcome.error[2]);
    for (size_t i = 0; i < outcome.room; i++)
        let_go(&outcome.made[i]);
    let_go(&outcome.temporaries);
    Py_XDECREF(outcome.maker);
    if (outcome.results != outcome.few_results)
        PyMem_RawFree(outcome.results);
    return outcome.returned;
}

PyObject *function_call(PyObject *self, PyObject *const *objects, size_t flagged_count, PyObject *names)
{
    Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
    PyObject *returned = perform(self, objects, count, names, (struct manner){ .may_divert = true });
    return returned ? returned : kernel_divert(self, objects, count, names);
}

static PyObject *function_run(PyObject *self, PyObject *const *objects, Py_ssize_t count, PyObject *names)
{
    return perform(self, objects, count, names, (struct manner){ .lists_writes = true });
}

static PyObject *function_forward(PyObject *self, PyObject *const *objects, Py_ssize_t count, PyObject *names)
{
    return perform(self, objects, count, names, (struct manner){ .keeps = true });
}

static PyObject *function_run_forward(PyObject *self, PyObject *const *objects, Py_ssize_t count, PyObject *names)
{
    return perform(self, objects, count, names, (struct manner){ .keeps = true, .lists_writes = true });
}

static PyObject *function_shapes(PyObject *self, PyObject *const *objects, Py_ssize_t count, PyObject *names)
{
    return perform(self, objects, count, names, (struct manner){ .only_shapes = true });
}

static PyObject *function_forward_shapes(PyObject *self, PyObject *const *objects, Py_ssize_t count, PyObject *names)
{
    return perform(self, objects, count, names, (struct manner){ .keeps = true, .only_shapes = true });
}

struct derivation {
    tile_call_opts opts;
    tile_buffer text;
};

static tile_status do_formulas(struct call *call, tile_error *err)
{
    struct derivation *derivation = call->result;
    return tile_call_formulas(call->kernel, call->args, call->count, &derivation->opts, &derivation->text, err);
}

static PyObject *function_formulas(PyObject *self, PyObject *const *objects, Py_ssize_t count, PyObject *names)
{
    if (!count)
        return raise_argument_error("_formulas first takes whether to keep");
    struct derivation derivation = { .opts = { .size = sizeof derivation.opts, .keep = objects[0] == Py_True } };
    bool done =
        kernel_perform(self, objects + 1, count - 1, names, NULL, &(struct verb){ .method = do_formulas }, &derivation);
    return take_text(&derivation.text, done);
}

static PyMethodDef function_methods[] = {
    { "forward", FAST_METHOD(function_forward),
      "Calls it, and returns the results and a dict of all that the backward names, but for the gradients." },
    { "shapes", FAST_METHOD(function_shapes), "Returns a Placeholder for each new array or view, and runs nothing." },
    { "forward_shapes", FAST_METHOD(function_forward_shapes), "The same for forward." },
    { "_run", FAST_METHOD(function_run), NULL },
    { "_run_forward", FAST_METHOD(function_run_forward), "As _run, but of forward." },
    { "_formulas", FAST_METHOD(function_formulas), "First takes whether to keep. Returns tile_call_formulas's text." },
    { "_fill", FAST_METHOD(function_fill), "First takes whether to keep, and a vector or None for each result." },
    { 0 },
};

static PyGetSetDef function_attributes[] = {
    { "backward", kernel_ask_loader, NULL, "The host function that @backward names, or None.", "backward_of" },
    { "__doc__", kernel_ask_loader, NULL, NULL, "doc_of" },
    { 0 },
};

PyTypeObject function_type = {
    .ob_base = { PyObject_HEAD_INIT(NULL) 0 },
    .tp_name = "tilec.HostFunction",
    .tp_doc =
        "Call it with the function's arguments, and optionally stream. Returns arrays of the first one's library.",
    .tp_base = &kernel_type,
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_methods = function_methods,
    .tp_getset = function_attributes,
};
