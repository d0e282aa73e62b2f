/* The extension module itself: errors, devices and tile modules, the last two as capsules. */
#include "kernel.h"

#include <dlfcn.h>

struct hooks hooks;

static PyObject *raise_status(tile_status status, PyObject *message)
{
    PyObject *error = message ? PyObject_CallFunction(hooks.make_error, "iO", status, message) : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(message);
    return NULL;
}

static PyObject *decode(const char *text, size_t length)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)length, "replace");
}

PyObject *raise_tile_error(const tile_error *err)
{
    return raise_status(err->status, decode(err->message, strlen(err->message)));
}

PyObject *raise_argument_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyObject *message = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    return raise_status(TILE_EARG, message);
}

static PyObject *set_hooks(PyObject *module, PyObject *args)
{
    (void)module;
    if (!PyArg_ParseTuple(args, "OOOOOOOOOO!", &hooks.adapt, &hooks.divert, &hooks.switches, &hooks.stream_handle,
                          &hooks.make_error, &hooks.before, &hooks.after, &hooks.maker, &hooks.release, &PyDict_Type,
                          &hooks.held))
        return NULL;
    Py_INCREF(args); /* for good */
    Py_RETURN_NONE;
}

/* Through sys.stdout, so that notebooks and redirection see it. */
static void print_to_stdout(void *context, const char *text, size_t length)
{
    (void)context;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *decoded = decode(text, length);
    if (decoded)
        PySys_FormatStdout("%U", decoded);
    else
        PyErr_WriteUnraisable(NULL);
    Py_XDECREF(decoded);
    PyGILState_Release(state);
}

static void close_device(PyObject *capsule)
{
    tile_device_close(PyCapsule_GetPointer(capsule, DEVICE_CAPSULE));
}

static PyObject *open_device(PyObject *module, PyObject *args)
{
    (void)module;
    const char *name;
    tile_device_opts opts = { .size = sizeof opts, .print = print_to_stdout };
    if (!PyArg_ParseTuple(args, "zz", &name, &opts.target))
        return NULL;
    tile_device *device;
    tile_error err;
    if (tile_device_open(name, &opts, &device, &err) != TILE_OK)
        return raise_tile_error(&err);
    PyObject *capsule = PyCapsule_New(device, DEVICE_CAPSULE, close_device);
    if (!capsule)
        tile_device_close(device);
    return Py_BuildValue("(Nss)", capsule, capsule ? tile_device_name(device) : "",
                         capsule ? tile_device_target(device) : "");
}

static int read_device(PyObject *capsule, void *device)
{
    *(tile_device **)device = PyCapsule_GetPointer(capsule, DEVICE_CAPSULE);
    return *(tile_device **)device != NULL;
}

static PyObject *synchronize(PyObject *module, PyObject *args)
{
    (void)module;
    tile_device *device;
    PyObject *stream_object;
    void *stream;
    if (!PyArg_ParseTuple(args, "O&O", read_device, &device, &stream_object) || !stream_convert(stream_object, &stream))
        return NULL;
    tile_error err;
    PyThreadState *thread = PyEval_SaveThread();
    tile_status status = tile_synchronize(device, stream, &err);
    PyEval_RestoreThread(thread);
    return status == TILE_OK ? Py_NewRef(Py_None) : raise_tile_error(&err);
}

static void free_event(PyObject *capsule)
{
    tile_event_free(PyCapsule_GetPointer(capsule, EVENT_CAPSULE));
}

static PyObject *record_event(PyObject *module, PyObject *args)
{
    (void)module;
    tile_device *device;
    unsigned long long stream;
    if (!PyArg_ParseTuple(args, "O&K", read_device, &device, &stream))
        return NULL;
    tile_event *event;
    tile_error err;
    PyThreadState *thread = PyEval_SaveThread();
    tile_status status = tile_event_record(device, (void *)(uintptr_t)stream, &event, &err);
    PyEval_RestoreThread(thread);
    if (status != TILE_OK)
        return raise_tile_error(&err);
    PyObject *capsule = event ? PyCapsule_New(event, EVENT_CAPSULE, free_event) : Py_NewRef(Py_None);
    if (!capsule)
        tile_event_free(event);
    return capsule;
}

static PyObject *event_done(PyObject *module, PyObject *capsule)
{
    (void)module;
    const tile_event *event = PyCapsule_GetPointer(capsule, EVENT_CAPSULE);
    return event ? PyBool_FromLong(tile_event_done(event)) : NULL;
}

static PyObject *device_stats(PyObject *module, PyObject *capsule)
{
    (void)module;
    tile_device *device;
    if (!read_device(capsule, &device))
        return NULL;
    tile_stats stats = { .size = sizeof stats };
    tile_device_stats(device, &stats);
    return Py_BuildValue("(KKKd)", (unsigned long long)stats.compiled, (unsigned long long)stats.disk_hits,
                         (unsigned long long)stats.memory_hits, stats.compile_seconds);
}

/* The strings of a tuple of bytes objects, to be freed with PyMem_Free; or NULL with an exception set. */
static const char **borrow_strings(PyObject *tuple)
{
    Py_ssize_t count = PyTuple_GET_SIZE(tuple);
    char **strings = PyMem_Calloc(count + 1, sizeof *strings);
    if (!strings)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; strings && i < count; i++)
        if (PyBytes_AsStringAndSize(PyTuple_GET_ITEM(tuple, i), &strings[i], NULL)) {
            PyMem_Free(strings);
            return NULL;
        }
    return (const char **)strings;
}

static void free_module(PyObject *capsule)
{
    tile_module_free(PyCapsule_GetPointer(capsule, MODULE_CAPSULE));
}

struct reading {
    tile_device *device;
    const char *data;
    size_t size;
    const tile_module_opts *opts;
    tile_module *loaded;
};

static tile_status do_read(void *context, tile_error *err)
{
    struct reading *r = context;
    return r->data ? tile_module_load_data(r->device, r->data, r->size, r->opts, &r->loaded, err)
                   : tile_module_load(r->device, r->opts->name, r->opts, &r->loaded, err);
}

/* The capsule's context is the device. */
static PyObject *read_module(tile_device *device, const char *data, size_t size, const tile_module_opts *opts)
{
    struct reading reading = { device, data, size, opts, NULL };
    PyObject *capsule =
        run_unlocked(do_read, &reading) == TILE_OK ? PyCapsule_New(reading.loaded, MODULE_CAPSULE, free_module) : NULL;
    if (capsule)
        PyCapsule_SetContext(capsule, device);
    else
        tile_module_free(reading.loaded);
    return capsule;
}

static PyObject *load_module(PyObject *module, PyObject *args)
{
    (void)module;
    tile_device *device;
    const char *data;
    Py_ssize_t size;
    PyObject *folders, *defines;
    tile_module_opts opts = { .size = sizeof opts };
    if (!PyArg_ParseTuple(args, "O&yz#O!O!pp", read_device, &device, &opts.name, &data, &size, &PyTuple_Type, &folders,
                          &PyTuple_Type, &defines, &opts.line_info, &opts.checked))
        return NULL;
    opts.include_dirs = borrow_strings(folders);
    opts.ninclude_dirs = PyTuple_GET_SIZE(folders);
    opts.defines = opts.include_dirs ? borrow_strings(defines) : NULL;
    opts.ndefines = PyTuple_GET_SIZE(defines);
    PyObject *capsule = opts.defines ? read_module(device, data, size, &opts) : NULL;
    PyMem_Free((void *)opts.include_dirs);
    PyMem_Free((void *)opts.defines);
    return capsule;
}

static PyObject *parameter_names(const tile_kernel *kernel)
{
    Py_ssize_t count = 0;
    while (tile_kernel_param(kernel, count))
        count++;
    PyObject *names = PyTuple_New(count);
    for (Py_ssize_t i = 0; names && i < count; i++) {
        PyObject *name = PyUnicode_FromString(tile_kernel_param(kernel, i)->name);
        if (name)
            PyTuple_SET_ITEM(names, i, name);
        else
            Py_CLEAR(names);
    }
    return names;
}

/* Its class, and its parameters' names. */
static PyObject *kernel_row(const tile_kernel *kernel)
{
    return Py_BuildValue("(ON)", tile_kernel_is_host(kernel) ? &function_type : &kernel_type, parameter_names(kernel));
}

static PyObject *list_kernels(PyObject *module, PyObject *capsule)
{
    (void)module;
    tile_module *loaded = PyCapsule_GetPointer(capsule, MODULE_CAPSULE);
    PyObject *kernels = loaded ? PyDict_New() : NULL;
    for (size_t i = 0; kernels && tile_module_kernel_at(loaded, i); i++) {
        const tile_kernel *kernel = tile_module_kernel_at(loaded, i);
        PyObject *row = kernel_row(kernel);
        if (!row || PyDict_SetItemString(kernels, tile_kernel_name(kernel), row))
            Py_CLEAR(kernels);
        Py_XDECREF(row);
    }
    return kernels;
}

/* From a module and a name. NULL with an exception set. */
static const tile_kernel *look_up(PyObject *args)
{
    PyObject *capsule;
    const char *name;
    tile_module *loaded =
        PyArg_ParseTuple(args, "Os", &capsule, &name) ? PyCapsule_GetPointer(capsule, MODULE_CAPSULE) : NULL;
    if (!loaded)
        return NULL;
    tile_kernel *kernel;
    tile_error err;
    PyThreadState *thread = PyEval_SaveThread();
    tile_status status = tile_module_kernel(loaded, name, &kernel, &err);
    PyEval_RestoreThread(thread);
    if (status != TILE_OK)
        raise_tile_error(&err);
    return kernel;
}

static PyObject *find_kernel(PyObject *module, PyObject *args)
{
    (void)module;
    const tile_kernel *kernel = look_up(args);
    return kernel ? kernel_row(kernel) : NULL;
}

static PyObject *find_backward(PyObject *module, PyObject *args)
{
    (void)module;
    const tile_kernel *function = look_up(args);
    return function ? Py_BuildValue("z", tile_kernel_backward(function)) : NULL;
}

/* Ellipsis stands for a default that depends on other arguments. */
static PyObject *describe_parameter(const tile_param *parameter)
{
    const tile_arg *value = parameter->constant_default;
    PyObject *fallback = !parameter->has_default ? PyTuple_New(0)
                         : value                 ? Py_BuildValue("(N)", value_from_constant(value))
                                                 : PyTuple_Pack(1, Py_Ellipsis);
    return Py_BuildValue("(ssOON)", parameter->name, parameter->annotation, parameter->is_constant ? Py_True : Py_False,
                         parameter->kind == TILE_KIND_ARRAY ? Py_True : Py_False, fallback);
}

/* Its docstring, and a row for each parameter. */
static PyObject *describe_kernel(PyObject *module, PyObject *args)
{
    (void)module;
    const tile_kernel *kernel = look_up(args);
    PyObject *rows = kernel ? PyList_New(0) : NULL;
    for (size_t i = 0; rows && tile_kernel_param(kernel, i); i++) {
        PyObject *row = describe_parameter(tile_kernel_param(kernel, i));
        if (!row || PyList_Append(rows, row))
            Py_CLEAR(rows);
        Py_XDECREF(row);
    }
    return rows ? Py_BuildValue("(zN)", tile_kernel_doc(kernel), rows) : NULL;
}

static PyObject *list_files(PyObject *module, PyObject *capsule)
{
    (void)module;
    const tile_module *loaded = PyCapsule_GetPointer(capsule, MODULE_CAPSULE);
    PyObject *files = loaded ? PyList_New(0) : NULL;
    for (size_t i = 0; files && tile_module_file(loaded, i); i++) {
        PyObject *path = PyUnicode_DecodeFSDefault(tile_module_file(loaded, i));
        if (!path || PyList_Append(files, path))
            Py_CLEAR(files);
        Py_XDECREF(path);
    }
    return files;
}

static PyObject *library_path(PyObject *module, PyObject *unused)
{
    (void)module;
    (void)unused;
    Dl_info library = { .dli_fname = "" };
    dladdr(tile_version(), &library);
    return PyBytes_FromString(library.dli_fname);
}

static PyMethodDef functions[] = {
    { "library_path", library_path, METH_NOARGS, NULL },
    { "set_hooks", set_hooks, METH_VARARGS, NULL },
    { "open_device", open_device, METH_VARARGS, NULL },
    { "synchronize", synchronize, METH_VARARGS, NULL },
    { "record_event", record_event, METH_VARARGS, NULL },
    { "event_done", event_done, METH_O, NULL },
    { "device_stats", device_stats, METH_O, NULL },
    { "load_module", load_module, METH_VARARGS, NULL },
    { "find_backward", find_backward, METH_VARARGS, NULL },
    { "list_kernels", list_kernels, METH_O, NULL },
    { "describe_kernel", describe_kernel, METH_VARARGS, NULL },
    { "find_kernel", find_kernel, METH_VARARGS, NULL },
    { "list_files", list_files, METH_O, NULL },
    { "show_call", kernel_show_call, METH_O, NULL },
    { 0 },
};

static PyModuleDef definition = { PyModuleDef_HEAD_INIT, .m_name = "tilec._native", .m_size = -1,
                                  .m_methods = functions };

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    PyObject *module = PyModule_Create(&definition);
    if (module &&
        (PyModule_AddFunctions(module, value_functions) || PyModule_AddFunctions(module, tensor_functions) ||
         PyModule_AddFunctions(module, failure_functions) || PyModule_AddFunctions(module, cutile_functions) ||
         PyModule_AddType(module, &value_type) || PyModule_AddType(module, &kernel_type) ||
         PyModule_AddType(module, &function_type) || PyModule_AddIntMacro(module, PLACE_ANY) ||
         PyModule_AddIntMacro(module, PLACE_HOST) || PyModule_AddStringConstant(module, "VERSION", tile_version())))
        Py_CLEAR(module);
    return module;
}
