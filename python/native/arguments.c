/* Python objects to tile_args. Builtin types and PyTorch's tensors are read here; the rest go through hooks.adapt. */
#include "tensor.h"

/* Takes the reference, which may be NULL after a failure. */
static bool keep(struct arguments *arguments, PyObject *object)
{
    if (object && !arguments->kept)
        arguments->kept = PyList_New(0);
    bool kept = object && arguments->kept && PyList_Append(arguments->kept, object) == 0;
    Py_XDECREF(object);
    return kept;
}

static void *allocate(struct arguments *arguments, size_t bytes)
{
    PyObject *memory = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)bytes);
    return keep(arguments, memory) ? PyByteArray_AsString(memory) : NULL;
}

tile_arg *arguments_allocate(struct arguments *arguments, Py_ssize_t count)
{
    return allocate(arguments, (count + 1) * sizeof(tile_arg));
}

static bool add_use(struct arguments *arguments, const tile_arg *arg, PyObject *array, bool is_copy)
{
    if (arguments->use_count == arguments->use_capacity) {
        struct use *more = allocate(arguments, 2 * arguments->use_count * sizeof *more);
        if (!more)
            return false;
        arguments->uses = memcpy(more, arguments->uses, arguments->use_count * sizeof *more);
        arguments->use_capacity *= 2;
    }
    arguments->uses[arguments->use_count++] =
        (struct use){ arg, array, arguments->name, arguments->position, is_copy, false };
    return true;
}

void arguments_notice_write(void *arguments, const tile_arg *array)
{
    const struct arguments *all = arguments;
    bool is_list = array->kind == TILE_KIND_LIST;
    uintptr_t first = (uintptr_t)(is_list ? array->as.sequence.items : array);
    size_t bytes = (is_list ? array->as.sequence.count : 1) * sizeof *array;
    for (struct use *use = all->uses; use < all->uses + all->use_count; use++)
        use->written |= (uintptr_t)use->arg - first < bytes;
}

bool stream_convert(PyObject *object, void **stream)
{
    PyObject *handle = PyLong_CheckExact(object) ? Py_NewRef(object) : PyObject_CallOneArg(hooks.stream_handle, object);
    if (!handle)
        return false;
    *stream = PyLong_AsVoidPtr(handle);
    Py_DECREF(handle);
    return !PyErr_Occurred();
}

static bool add_place(struct arguments *arguments, int place)
{
    int before = arguments->place;
    if (before == PLACE_ANY)
        arguments->place = place;
    if (before == PLACE_ANY || place == PLACE_ANY || place == before)
        return true;
    if (place == PLACE_HOST)
        return raise_argument_error("the array is on the host, but an earlier one is on cuda:%d", before);
    if (before == PLACE_HOST)
        return raise_argument_error("the array is on cuda:%d, but an earlier one is on the host", place);
    return raise_argument_error("the array is on cuda:%d, but an earlier one is on cuda:%d", place, before);
}

static bool convert_value(struct arguments *arguments, const struct value *value, tile_arg *arg)
{
    *arg = value->arg;
    arguments->has_others |= value->origin != NULL;
    if (value->origin && !add_use(arguments, arg, value->origin, value->is_copy))
        return false;
    if (value->stream && arguments->stream_source == STREAM_OPEN) {
        arguments->stream_source = STREAM_OF_OTHERS;
        if (!stream_convert(value->stream, &arguments->stream))
            return false;
    }
    return add_place(arguments, value->place);
}

static bool convert_deeper(struct arguments *arguments, PyObject *object, tile_arg *arg)
{
    if (Py_EnterRecursiveCall(" in a kernel's argument"))
        return false;
    bool converted = arguments_convert(arguments, object, arg);
    Py_LeaveRecursiveCall();
    return converted;
}

static bool convert_adapted(struct arguments *arguments, PyObject *object, tile_arg *arg)
{
    PyObject *stream =
        arguments->stream_source == STREAM_OPEN ? Py_NewRef(Py_None) : PyLong_FromVoidPtr(arguments->stream);
    if (!stream)
        return false;
    PyObject *adapted = call_hook(hooks.adapt, "(OOO)", object, stream, arguments->may_divert ? Py_True : Py_False);
    Py_DECREF(stream);
    if (adapted == Py_NotImplemented)
        Py_CLEAR(adapted);
    return keep(arguments, adapted) && convert_deeper(arguments, adapted, arg);
}

/* Whatever is unusual about a tensor is left to hooks.adapt, to deal with or to explain. */
static bool convert_tensor(struct arguments *arguments, PyObject *object, tile_arg *arg)
{
    int place;
    if (!tensor_read(object, arg, &place) || (place != PLACE_HOST && arguments->stream_source == STREAM_OF_OTHERS))
        return convert_adapted(arguments, object, arg);
    if (place != PLACE_HOST && arguments->stream_source == STREAM_OPEN) {
        arguments->stream_source = STREAM_OF_TENSORS;
        if (!tensor_current_stream(place, &arguments->stream))
            return false;
    }
    arguments->has_tensors = true;
    return add_use(arguments, arg, object, false) && add_place(arguments, place);
}

static bool convert_int(PyObject *object, tile_arg *arg)
{
    int overflow;
    *arg = tile_int(PyLong_AsLongLongAndOverflow(object, &overflow));
    if (!overflow)
        return true;
    *arg = tile_uint(PyLong_AsUnsignedLongLong(object));
    if (!PyErr_Occurred())
        return true;
    PyErr_Clear();
    return raise_argument_error("the int does not fit in 64 bits");
}

static bool convert_str(PyObject *object, tile_arg *arg)
{
    Py_ssize_t length = 0;
    *arg = tile_arg_of_kind(TILE_KIND_STR);
    arg->as.text.chars = PyUnicode_AsUTF8AndSize(object, &length);
    arg->as.text.length = length;
    return arg->as.text.chars != NULL;
}

static bool convert_sequence(struct arguments *arguments, PyObject *object, tile_arg *arg)
{
    PyObject *tuple = PySequence_Tuple(object); /* a list could change while the kernel runs */
    if (!keep(arguments, tuple))
        return false;
    Py_ssize_t count = PyTuple_GET_SIZE(tuple);
    tile_arg *items = arguments_allocate(arguments, count);
    if (!items)
        return false;
    for (Py_ssize_t i = 0; i < count; i++)
        if (!convert_deeper(arguments, PyTuple_GET_ITEM(tuple, i), &items[i]))
            return false;
    *arg = PyList_Check(object) ? tile_list(items, count) : tile_tuple(items, count);
    return true;
}

bool arguments_convert(struct arguments *arguments, PyObject *object, tile_arg *arg)
{
    if (PyLong_CheckExact(object))
        return convert_int(object, arg);
    if (tensor_type && PyObject_TypeCheck(object, tensor_type))
        return convert_tensor(arguments, object, arg);
    if (Py_IS_TYPE(object, &value_type))
        return convert_value(arguments, (struct value *)object, arg);
    if (PyUnicode_CheckExact(object))
        return convert_str(object, arg);
    if (PyTuple_Check(object) || PyList_Check(object))
        return convert_sequence(arguments, object, arg);
    if (object == Py_None)
        *arg = tile_none();
    else if (PyBool_Check(object))
        *arg = tile_bool(object == Py_True);
    else if (PyFloat_CheckExact(object))
        *arg = tile_float(PyFloat_AS_DOUBLE(object));
    else if (PyComplex_CheckExact(object))
        *arg = tile_complex(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object));
    else
        return convert_adapted(arguments, object, arg);
    return true;
}
