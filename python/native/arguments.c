/* Python objects to tile_args. Builtin types and PyTorch's tensors are read here; the rest go through hooks.adapt. */
#include "dlpack.h"

/* Set once, when the first tensor is seen. */
static struct {
    PyTypeObject *type;
    const struct dlpack_exchange *exchange;
    PyObject *is_conj, *is_neg;
} tensors;

static PyObject *read_tensors_directly(PyObject *module, PyObject *type)
{
    static const char capsule_name[] = "dlpack_exchange_api";
    (void)module;
    if (tensors.type || !PyType_Check(type))
        Py_RETURN_FALSE;
    PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
    const struct dlpack_exchange *exchange = capsule ? PyCapsule_GetPointer(capsule, capsule_name) : NULL;
    Py_XDECREF(capsule);
    PyErr_Clear();
    if (!exchange || exchange->major != DLPACK_MAJOR || !exchange->describe)
        Py_RETURN_FALSE;
    tensors.is_conj = PyUnicode_InternFromString("is_conj");
    tensors.is_neg = PyUnicode_InternFromString("is_neg");
    if (!tensors.is_conj || !tensors.is_neg)
        return NULL;
    tensors.exchange = exchange;
    tensors.type = (PyTypeObject *)Py_NewRef(type);
    Py_RETURN_TRUE;
}

PyMethodDef argument_functions[] = { { "read_tensors_directly", read_tensors_directly, METH_O, NULL }, { 0 } };

/* Takes the reference, which may be NULL after a failure. */
static bool keep(struct arguments *arguments, PyObject *object)
{
    if (object && !arguments->kept)
        arguments->kept = PyList_New(0);
    bool kept = object && arguments->kept && PyList_Append(arguments->kept, object) == 0;
    Py_XDECREF(object);
    return kept;
}

tile_arg *arguments_allocate(struct arguments *arguments, Py_ssize_t count)
{
    PyObject *memory = PyByteArray_FromStringAndSize(NULL, (count + 1) * (Py_ssize_t)sizeof(tile_arg));
    return keep(arguments, memory) ? (tile_arg *)PyByteArray_AsString(memory) : NULL;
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
    PyObject *adapted = PyObject_CallFunctionObjArgs(hooks.adapt, object, stream, NULL);
    Py_DECREF(stream);
    return keep(arguments, adapted) && convert_deeper(arguments, adapted, arg);
}

/* Whether memory may lack a conjugation or negation that PyTorch has put off. Asking takes time, and only complex
 * tensors and their strided parts can. */
static bool may_be_lazy(PyObject *object, const tile_arg *arg)
{
    bool is_complex = arg->as.array.dtype >= TILE_COMPLEX32;
    for (int axis = 0; !is_complex && axis < arg->as.array.rank; axis++)
        if (arg->as.array.shape[axis] > 1 && arg->as.array.strides[axis] == 1)
            return false;
    PyObject *answer = PyObject_CallMethodNoArgs(object, is_complex ? tensors.is_conj : tensors.is_neg);
    bool lazy = answer != Py_False;
    Py_XDECREF(answer);
    PyErr_Clear();
    return lazy;
}

/* Whatever is unusual about a tensor is left to hooks.adapt, to deal with or to explain. */
static bool convert_tensor(struct arguments *arguments, PyObject *object, tile_arg *arg)
{
    struct dlpack_tensor tensor;
    int place;
    if (tensors.exchange->describe(object, &tensor) || !dlpack_read(&tensor, arg, &place)) {
        PyErr_Clear();
        return convert_adapted(arguments, object, arg);
    }
    if (may_be_lazy(object, arg) || (place != PLACE_HOST && arguments->stream_source == STREAM_OF_OTHERS))
        return convert_adapted(arguments, object, arg);
    if (place != PLACE_HOST && arguments->stream_source == STREAM_OPEN) {
        arguments->stream_source = STREAM_OF_TENSORS;
        if (tensors.exchange->current_stream(tensor.device, tensor.ordinal, &arguments->stream))
            return false;
    }
    return add_place(arguments, place);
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
    if (tensors.type && PyObject_TypeCheck(object, tensors.type))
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
