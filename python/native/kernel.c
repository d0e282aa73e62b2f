/* Kernels. Calling one launches it, on the device that its arrays are on. */
#include "tensor.h"

#include <structmember.h>

#define FORMS "'ir', 'passes', 'llvm', 'ptx', 'asm' or 'explanation'"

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
    PyObject *loader; /* the package's _Loader, which keeps modules alive */
    const char *option_names[OPTION_COUNT];
    struct handle handles[MAX_GPUS - PLACE_HOST]; /* by place, once used */
};

struct call;

/* Runs without the interpreter's lock. */
typedef tile_status method(struct call *call, tile_error *err);

struct call {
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

static bool convert_grid(PyObject *object, tile_grid *grid)
{
    int64_t extents[3] = { 1, 1, 1 };
    bool several = PyTuple_Check(object) || PyList_Check(object);
    PyObject *items = several ? PySequence_Tuple(object) : PyTuple_Pack(1, object);
    if (!items)
        return false;
    Py_ssize_t count = PyTuple_GET_SIZE(items);
    bool valid = count >= 1 && count <= 3;
    for (Py_ssize_t i = 0; valid && i < count; i++) {
        extents[i] = PyLong_AsLongLong(PyTuple_GET_ITEM(items, i));
        valid = extents[i] >= 0;
    }
    Py_DECREF(items);
    *grid = tile_blocks(extents[0], extents[1], extents[2]);
    if (valid)
        return true;
    PyErr_Clear();
    return raise_argument_error("the grid must be one to three ints that are not negative, not %R", object);
}

static bool convert_option(struct call *call, enum option option, PyObject *object)
{
    if (object == Py_None)
        return true;
    if (option == OPTION_GRID)
        return convert_grid(object, &call->grid);
    if (option == OPTION_DEPENDENT) {
        call->opts.dependent = PyObject_IsTrue(object);
        return call->opts.dependent >= 0;
    }
    call->converted.stream_source = STREAM_GIVEN;
    return stream_convert(object, &call->converted.stream);
}

/* OPTION_COUNT if the name is not an option's. */
static enum option find_option(const struct kernel *self, const char *name)
{
    enum option option = 0;
    while (option < OPTION_COUNT &&
           (*name != *self->option_names[option] || strcmp(name, self->option_names[option]) != 0))
        option++;
    return option;
}

/* Says which argument a TypeError is about. */
static bool blame(const struct kernel *self, const char *name, Py_ssize_t position)
{
    if (!PyErr_ExceptionMatches(PyExc_TypeError))
        return false;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (name)
        raise_argument_error("argument '%s' of '%U': %S", name, self->name, error);
    else if (position < PyTuple_GET_SIZE(self->parameters))
        raise_argument_error("argument #%zd ('%S') of '%U': %S", position, PyTuple_GET_ITEM(self->parameters, position),
                             self->name, error);
    else
        raise_argument_error("argument #%zd of '%U': %S", position, self->name, error);
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
    return false;
}

static bool convert_all(const struct kernel *self, struct call *call, PyObject *const *objects, Py_ssize_t positional,
                        PyObject *names)
{
    Py_ssize_t named = names ? PyTuple_GET_SIZE(names) : 0;
    call->args =
        positional + named <= INLINE_ARGUMENTS ? call->few : arguments_allocate(&call->converted, positional + named);
    if (!call->args)
        return false;
    /* Options go first, since other libraries' arrays must be told the stream. */
    for (Py_ssize_t i = 0; i < named; i++) {
        const char *name = PyUnicode_AsUTF8(PyTuple_GET_ITEM(names, i));
        if (!name)
            return false;
        enum option option = find_option(self, name);
        if (option != OPTION_COUNT && !convert_option(call, option, objects[positional + i]))
            return false;
    }
    for (Py_ssize_t i = 0; i < positional + named; i++) {
        const char *name = i < positional ? NULL : PyUnicode_AsUTF8(PyTuple_GET_ITEM(names, i - positional));
        if (name && find_option(self, name) != OPTION_COUNT)
            continue;
        call->converted.name = name;
        call->converted.position = i;
        if (!arguments_convert(&call->converted, objects[i], &call->args[call->count]))
            return blame(self, name, i);
        call->args[call->count++].name = name;
    }
    return true;
}

/* `form` is NULL unless the kernel is to be emitted. */
static struct handle find_handle(struct kernel *self, int place, const char *form)
{
    struct handle uncached = { 0 },
                  *handle = place == PLACE_ANY || form ? &uncached : &self->handles[place - PLACE_HOST];
    if (handle->kernel)
        return *handle;
    PyObject *load = PyObject_GetAttrString(self->loader, "load_for");
    PyObject *capsule = load ? call_hook(load, "(iz)", place, form) : NULL;
    tile_module *module = capsule ? PyCapsule_GetPointer(capsule, MODULE_CAPSULE) : NULL;
    tile_error err;
    if (module && tile_module_kernel(module, PyUnicode_AsUTF8(self->name), &handle->kernel, &err) != TILE_OK)
        raise_tile_error(&err);
    else if (module)
        handle->device = PyCapsule_GetContext(capsule);
    Py_XDECREF(capsule);
    Py_XDECREF(load);
    return PyErr_Occurred() ? (struct handle){ 0 } : *handle;
}

/* For a launch with no array to tell the stream. */
static bool follow_current_stream(const struct kernel *self, struct arguments *arguments)
{
    if (arguments->stream_source != STREAM_OPEN)
        return true;
    PyObject *stream = PyObject_CallMethod(self->loader, "current_stream", NULL);
    bool converted = stream && stream_convert(stream, &arguments->stream);
    Py_XDECREF(stream);
    return converted;
}

static tile_status do_launch(struct call *call, tile_error *err)
{
    return tile_launch(call->kernel, call->grid, call->args, call->count, &call->opts, err);
}

static tile_status do_compile(struct call *call, tile_error *err)
{
    return tile_compile(call->kernel, call->args, call->count, call->result, err);
}

static tile_status find_writes(void *context, tile_error *err)
{
    const struct call *call = context;
    tile_compile_info info = { .size = sizeof info, .writes = call->opts.writes };
    return tile_compile(call->kernel, call->args, call->count, &info, err);
}

static void mark_all(struct arguments *arguments, bool written)
{
    for (size_t i = 0; i < arguments->use_count; i++)
        arguments->uses[i].written = written;
}

static tile_status do_time(struct call *call, tile_error *err)
{
    return tile_time(call->kernel, call->grid, call->args, call->count, &call->opts, call->result, err);
}

static tile_status do_tune(struct call *call, tile_error *err)
{
    tile_tune_opts opts = { .size = sizeof opts, .stream = call->opts.stream };
    tile_status status = tile_tune(call->kernel, call->grid, call->args, call->count, &opts, call->result, err);
    bool is_untouched = status == TILE_EARG || status == TILE_ECOMPILE || status == TILE_EINTERRUPT;
    if (call->converted.use_count && !is_untouched && find_writes(call, NULL) != TILE_OK)
        mark_all(&call->converted, true);
    return status;
}

static tile_status check_and_call(void *context, tile_error *err)
{
    struct call *call = context;
    tile_status status = check_gpus(call->checks_itself, false, err);
    return status == TILE_OK ? call->method(call, err) : status;
}

static PyObject *list_arrays(const struct arguments *arguments, bool written)
{
    PyObject *arrays = PyList_New(0);
    for (size_t i = 0; arrays && i < arguments->use_count; i++)
        if (arguments->uses[i].written == written && PyList_Append(arrays, arguments->uses[i].array))
            Py_CLEAR(arrays);
    return arrays;
}

static bool succeeded(PyObject *result)
{
    bool is_object = result;
    Py_XDECREF(result);
    return is_object;
}

static bool tell_before(const struct kernel *self, const struct arguments *arguments)
{
    for (const struct use *use = arguments->uses; use < arguments->uses + arguments->use_count; use++)
        if (use->is_copy && use->written) {
            raise_argument_error("the array's library hands over only a copy, so what the kernel writes would be lost; "
                                 "pass an array that shares its memory");
            return blame(self, use->name, use->position);
        }
    return succeeded(
        call_hook(hooks.before, "(ONN)", self->name, list_arrays(arguments, false), list_arrays(arguments, true)));
}

static bool tell_after(const struct kernel *self, const struct arguments *arguments)
{
    return succeeded(call_hook(hooks.after, "(OiKNNO)", self->loader, arguments->place,
                               (unsigned long long)(uintptr_t)arguments->stream, list_arrays(arguments, false),
                               list_arrays(arguments, true), arguments->kept ? arguments->kept : Py_None));
}

static bool note_writes(const struct kernel *self, const struct arguments *arguments, bool has_hooks)
{
    if (has_hooks)
        return tell_after(self, arguments);
    for (size_t i = 0; i < arguments->use_count; i++)
        if (arguments->uses[i].written)
            tensor_note_write(arguments->uses[i].array);
    return true;
}

static bool prepare_writes(const struct kernel *self, struct call *call)
{
    tile_status status = run_unlocked(find_writes, call);
    if (call->method == do_tune && (status == TILE_EARG || status == TILE_ECOMPILE)) {
        PyErr_Clear(); /* candidates may compile where the defaults do not */
        mark_all(&call->converted, true);
    } else if (status != TILE_OK) {
        return false;
    }
    bool told = tell_before(self, &call->converted);
    mark_all(&call->converted, false);
    return told;
}

static inline bool run(const struct kernel *self, struct call *call, bool launches)
{
    struct arguments *arguments = &call->converted;
    if (PyDict_GET_SIZE(hooks.held) && !succeeded(call_hook(hooks.release, "()")))
        return false;
    call->opts.stream = arguments->stream;
    if (arguments->use_count)
        call->opts.writes = (tile_write_observer){ arguments_notice_write, arguments };
    /* Plain tensors need only their versions raised, which takes no Python code. */
    bool has_hooks = launches && (arguments->has_others || (arguments->has_tensors && tensors_are_watched()));
    if (has_hooks && !prepare_writes(self, call))
        return false;
    if (run_unlocked(check_and_call, call) == TILE_OK)
        return note_writes(self, arguments, has_hooks);
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    note_writes(self, arguments, has_hooks); /* the kernel may have stopped halfway */
    PyErr_Restore(type, error, traceback);
    return false;
}

static inline bool perform(PyObject *object, PyObject *const *objects, Py_ssize_t positional, PyObject *names,
                           const char *form, method *act, void *result)
{
    struct kernel *self = (struct kernel *)object;
    struct call call;
    arguments_start(&call.converted);
    call.method = act;
    call.result = result;
    call.grid = tile_default_grid();
    call.opts = (tile_launch_opts){ .size = sizeof call.opts };
    call.count = 0;
    struct handle handle = { 0 };
    if (convert_all(self, &call, objects, positional, names))
        handle = find_handle(self, call.converted.place, form);
    call.kernel = handle.kernel;
    call.checks_itself = act == do_launch ? handle.device : NULL;
    bool done = call.kernel && (call.converted.place != PLACE_ANY || follow_current_stream(self, &call.converted)) &&
                run(self, &call, !form && act != do_compile);
    Py_XDECREF(call.converted.kept);
    return done;
}

static PyObject *kernel_call(PyObject *self, PyObject *const *objects, size_t flagged_count, PyObject *names)
{
    return perform(self, objects, PyVectorcall_NARGS(flagged_count), names, NULL, do_launch, NULL) ? Py_NewRef(Py_None)
                                                                                                   : NULL;
}

static PyObject *kernel_compile(PyObject *self, PyObject *const *objects, Py_ssize_t count, PyObject *names)
{
    tile_compile_info info = { .size = sizeof info };
    if (!perform(self, objects, count, names, NULL, do_compile, &info))
        return NULL;
    return Py_BuildValue("(LLL)", (long long)info.grid.x, (long long)info.grid.y, (long long)info.grid.z);
}

static PyObject *kernel_time(PyObject *self, PyObject *const *objects, Py_ssize_t count, PyObject *names)
{
    tile_timing timing = { .size = sizeof timing };
    return perform(self, objects, count, names, NULL, do_time, &timing) ? PyFloat_FromDouble(timing.median) : NULL;
}

static PyObject *take_text(tile_buffer *buffer, bool done)
{
    PyObject *text = done ? PyUnicode_DecodeUTF8(buffer->data, (Py_ssize_t)buffer->size, "replace") : NULL;
    tile_buffer_free(buffer);
    return text;
}

static PyObject *kernel_tune(PyObject *self, PyObject *const *objects, Py_ssize_t count, PyObject *names)
{
    tile_buffer table = { 0 };
    bool done = perform(self, objects, count, names, NULL, do_tune, &table);
    const char *warning = done ? strstr(table.data, "\nwarning: ") : NULL; /* few callers read the table */
    if (warning)
        done = PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "%s", warning + strlen("\nwarning: ")) == 0;
    return take_text(&table, done);
}

struct emission {
    tile_format format;
    tile_buffer output;
};

static tile_status do_emit(struct call *call, tile_error *err)
{
    struct emission *emission = call->result;
    return tile_emit(call->kernel, call->args, call->count, emission->format, &emission->output, err);
}

static PyObject *kernel_emit(PyObject *self, PyObject *const *objects, Py_ssize_t count, PyObject *names)
{
    static const struct {
        const char *name;
        tile_format format;
    } forms[] = { { "ir", TILE_FORMAT_IR },        { "passes", TILE_FORMAT_PASSES },
                  { "llvm", TILE_FORMAT_LLVM },    { "ptx", TILE_FORMAT_ASSEMBLY },
                  { "asm", TILE_FORMAT_ASSEMBLY }, { "explanation", TILE_FORMAT_EXPLANATION } };
    for (size_t i = 0; count && PyUnicode_Check(objects[0]) && i < Py_ARRAY_LENGTH(forms); i++) {
        struct emission emission = { .format = forms[i].format };
        if (PyUnicode_CompareWithASCIIString(objects[0], forms[i].name) != 0)
            continue;
        bool done = perform(self, objects + 1, count - 1, names, forms[i].name, do_emit, &emission);
        return take_text(&emission.output, done);
    }
    return raise_argument_error("emit first takes " FORMS);
}

static PyObject *kernel_subscript(PyObject *self, PyObject *grid)
{
    return raise_argument_error("a kernel takes its grid by name: %U(..., grid=%R)", ((struct kernel *)self)->name,
                                grid);
}

static PyObject *kernel_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    /* An option gives way to a parameter of the same name. */
    static const char *const option_names[OPTION_COUNT][2] = {
        [OPTION_GRID] = { "grid", "grid_" },
        [OPTION_STREAM] = { "stream", "stream_" },
        [OPTION_DEPENDENT] = { "dependent", "dependent_" },
    };
    (void)keywords;
    PyObject *name, *parameters, *loader;
    if (!PyArg_ParseTuple(args, "UO!O", &name, &PyTuple_Type, &parameters, &loader) || !PyUnicode_AsUTF8(name))
        return NULL;
    struct kernel *self = (struct kernel *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->vectorcall = kernel_call;
    self->name = Py_NewRef(name);
    self->parameters = Py_NewRef(parameters);
    self->loader = Py_NewRef(loader);
    for (int option = 0; option < OPTION_COUNT; option++) {
        bool taken = false;
        for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(parameters); i++) {
            PyObject *parameter = PyTuple_GET_ITEM(parameters, i);
            taken |=
                PyUnicode_Check(parameter) && PyUnicode_CompareWithASCIIString(parameter, option_names[option][0]) == 0;
        }
        self->option_names[option] = option_names[option][taken];
    }
    return (PyObject *)self;
}

static void kernel_dealloc(PyObject *object)
{
    struct kernel *self = (struct kernel *)object;
    Py_DECREF(self->name);
    Py_DECREF(self->parameters);
    Py_DECREF(self->loader);
    Py_TYPE(object)->tp_free(object);
}

static PyObject *kernel_repr(PyObject *self)
{
    return PyUnicode_FromFormat("<tilec.Kernel %U>", ((struct kernel *)self)->name);
}

static PyObject *kernel_reduce(PyObject *object, PyObject *unused)
{
    (void)unused;
    const struct kernel *self = (struct kernel *)object;
    return Py_BuildValue("O(OOO)", &kernel_type, self->name, self->parameters, self->loader);
}

#define FAST_METHOD(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL | METH_KEYWORDS

static PyMethodDef kernel_methods[] = {
    { "compile", FAST_METHOD(kernel_compile),
      "Does all that a launch would, short of running the kernel. Returns the default grid." },
    { "time", FAST_METHOD(kernel_time),
      "Launches many times with cold caches, and returns the median time in seconds." },
    { "tune", FAST_METHOD(kernel_tune),
      "Times the @tune candidates and saves the best config. Returns a table of them all." },
    { "emit", FAST_METHOD(kernel_emit), "Takes " FORMS " before the arguments, and returns that text." },
    { "__reduce__", kernel_reduce, METH_NOARGS, NULL },
    { 0 },
};

static PyMemberDef kernel_members[] = {
    { "name", T_OBJECT_EX, offsetof(struct kernel, name), READONLY, NULL },
    { "parameters", T_OBJECT_EX, offsetof(struct kernel, parameters), READONLY, "The parameters' names, in order." },
    { 0 },
};

PyTypeObject kernel_type = {
    .ob_base = { PyObject_HEAD_INIT(NULL) 0 },
    .tp_name = "tilec.Kernel",
    .tp_doc = "Call it with the kernel's arguments, and optionally grid, stream and dependent, to launch it.",
    .tp_basicsize = sizeof(struct kernel),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_new = kernel_new,
    .tp_dealloc = kernel_dealloc,
    .tp_repr = kernel_repr,
    .tp_as_mapping = &(PyMappingMethods){ .mp_subscript = kernel_subscript },
    .tp_vectorcall_offset = offsetof(struct kernel, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_methods = kernel_methods,
    .tp_members = kernel_members,
};
