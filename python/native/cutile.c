/* What tilec.cutile needs in C: its launch, and the way from the compiler's questions to Python. */
#include "kernel.h"

#define QUESTION_CAPSULE "tile_question"

/* The capsule loses its name once its question has been answered. */
static PyObject *evaluate(PyObject *capsule, PyObject *expression)
{
    tile_question *question = PyCapsule_GetPointer(capsule, QUESTION_CAPSULE);
    const char *text = question ? PyUnicode_AsUTF8(expression) : NULL;
    return text ? Py_BuildValue("z", question->evaluate(question, text)) : NULL;
}

static void answer(void *answerer, tile_question *question)
{
    static PyMethodDef method = { "evaluate", evaluate, METH_O, NULL };
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *capsule = PyCapsule_New(question, QUESTION_CAPSULE, NULL);
    PyObject *reply =
        capsule ? PyObject_CallFunction(answerer, "sN", question->text, PyCFunction_New(&method, capsule)) : NULL;
    if (reply != Py_None) { /* an empty reply fails the compile */
        const char *text = reply ? PyUnicode_AsUTF8(reply) : NULL;
        if (!text)
            PyErr_WriteUnraisable(answerer);
        question->reply(question, text);
    }
    if (capsule)
        PyCapsule_SetName(capsule, NULL);
    Py_XDECREF(reply);
    Py_XDECREF(capsule);
    PyGILState_Release(state);
}

/* The caller keeps the answerer alive. */
static PyObject *embed(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *capsule, *answerer;
    tile_module *loaded =
        PyArg_ParseTuple(args, "OO", &capsule, &answerer) ? PyCapsule_GetPointer(capsule, MODULE_CAPSULE) : NULL;
    if (!loaded)
        return NULL;
    tile_module_embed(loaded, answer, answerer);
    Py_RETURN_NONE;
}

/* The places in a _Plan and a _Rule of cutile/_kernel.py. */
enum { PLAN_GUARDS, PLAN_KERNEL, PLAN_LAYOUT, PLAN_RULES, PLAN_PRINTERS };
enum { RULE_PLAIN, RULE_CONVERT, RULE_KNOWN };

enum { PLAIN_DEPTH = 4 };

static struct {
    PyObject *plan, *stream_attributes, *options;
} names;

static bool guards_hold(PyObject *guards)
{
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(guards); i++) {
        PyObject *const *row = &PyTuple_GET_ITEM(PyList_GET_ITEM(guards, i), 0);
        PyObject *holder = row[0], *name = row[1], *now;
        if (PyCell_Check(holder)) {
            now = PyCell_GET(holder);
        } else if (PyDict_Check(holder)) {
            now = PyDict_GetItemWithError(holder, name);
        } else { /* a class's, which keeps the value alive */
            now = PyObject_GetItem(holder, name);
            Py_XDECREF(now);
        }
        if (!now)
            PyErr_Clear();
        if ((now ? now : Py_NotImplemented) != row[2])
            return false;
    }
    return true;
}

/* `format` gives a tuple. */
#define CALL_METHOD(object, name, format, ...)                                                                         \
    call_bound(PyObject_GetAttrString(object, name), Py_BuildValue(format, __VA_ARGS__))

/* Takes both references, which may be NULL. */
static PyObject *call_bound(PyObject *method, PyObject *args)
{
    PyObject *result = method && args ? call_hook(method, "O", args) : NULL;
    Py_XDECREF(method);
    Py_XDECREF(args);
    return result;
}

static PyObject *current_plan(PyObject *kernel)
{
    PyObject *plan = PyObject_GetAttr(kernel, names.plan);
    if (!plan) {
        PyErr_Clear();
        return raise_argument_error("launch takes a kernel that was made with @kernel, not %R", kernel);
    }
    if (PyTuple_Check(plan) && guards_hold(PyTuple_GET_ITEM(plan, PLAN_GUARDS)))
        return plan;
    Py_DECREF(plan);
    return call_bound(PyObject_GetAttrString(kernel, "_make_plan"), PyTuple_New(0));
}

static PyObject *find_stream(PyObject *stream, PyObject *kernel, PyObject *args)
{
    if (stream == Py_None || PyLong_CheckExact(stream))
        return Py_NewRef(stream);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names.stream_attributes); i++) {
        PyObject *handle = PyObject_GetAttr(stream, PyTuple_GET_ITEM(names.stream_attributes, i));
        if (handle)
            return handle;
        PyErr_Clear();
    }
    return CALL_METHOD(kernel, "_find_stream", "(OO)", stream, args);
}

static bool is_plain(PyObject *types, PyObject *value, int depth)
{
    if (!PyTuple_CheckExact(value))
        return PySet_Contains(types, (PyObject *)Py_TYPE(value)) == 1;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(value); i++)
        if (!depth || !is_plain(types, PyTuple_GET_ITEM(value, i), depth - 1))
            return false;
    return true;
}

/* Adds the leaves of `value` to a tuple that has room. False if it has another layout. */
static bool flatten(PyObject *layout, PyObject *value, PyObject *leaves, Py_ssize_t *count)
{
    if (layout == Py_None) {
        PyTuple_SET_ITEM(leaves, *count, Py_NewRef(value));
        ++*count;
        return true;
    }
    bool fits = PyTuple_Check(value) && PyTuple_GET_SIZE(value) == PyTuple_GET_SIZE(layout);
    for (Py_ssize_t i = 0; fits && i < PyTuple_GET_SIZE(layout); i++)
        fits = flatten(PyTuple_GET_ITEM(layout, i), PyTuple_GET_ITEM(value, i), leaves, count);
    return fits;
}

static PyObject *convert_leaf(PyObject *rule, PyObject *value)
{
    if (is_plain(PyTuple_GET_ITEM(rule, RULE_PLAIN), value, PLAIN_DEPTH))
        return Py_NewRef(value);
    PyObject *id = PyLong_FromVoidPtr(value);
    if (!id)
        return NULL;
    PyObject *known = PyDict_GetItem(PyTuple_GET_ITEM(rule, RULE_KNOWN), id);
    Py_DECREF(id);
    return known ? Py_NewRef(PyTuple_GET_ITEM(known, 1))
                 : call_hook(PyTuple_GET_ITEM(rule, RULE_CONVERT), "(O)", value);
}

/* This and the next give `args` as the plan's kernel takes them, or Py_NotImplemented if it cannot. */
static PyObject *convert_leaves(PyObject *plan, PyObject *args)
{
    PyObject *rules = PyTuple_GET_ITEM(plan, PLAN_RULES);
    Py_ssize_t count = PyTuple_GET_SIZE(rules), plain = 0;
    if (PyTuple_GET_ITEM(plan, PLAN_KERNEL) == Py_None || !PyTuple_Check(args) || PyTuple_GET_SIZE(args) != count)
        Py_RETURN_NOTIMPLEMENTED;
    while (plain < count && is_plain(PyTuple_GET_ITEM(PyTuple_GET_ITEM(rules, plain), RULE_PLAIN),
                                     PyTuple_GET_ITEM(args, plain), PLAIN_DEPTH))
        plain++;
    if (plain == count)
        return Py_NewRef(args);
    PyObject *converted = PyTuple_New(count);
    for (Py_ssize_t i = 0; converted && i < count; i++) {
        PyObject *value = convert_leaf(PyTuple_GET_ITEM(rules, i), PyTuple_GET_ITEM(args, i));
        if (!value || value == Py_NotImplemented) {
            Py_DECREF(converted);
            return value;
        }
        PyTuple_SET_ITEM(converted, i, value);
    }
    return converted;
}

static PyObject *convert_arguments(PyObject *plan, PyObject *args)
{
    PyObject *layout = PyTuple_GET_ITEM(plan, PLAN_LAYOUT);
    if (layout == Py_None)
        return convert_leaves(plan, args);
    Py_ssize_t count = 0;
    PyObject *leaves = PyTuple_New(PyTuple_GET_SIZE(PyTuple_GET_ITEM(plan, PLAN_RULES)));
    if (leaves)
        Py_SETREF(leaves,
                  flatten(layout, args, leaves, &count) ? convert_leaves(plan, leaves) : Py_NewRef(Py_NotImplemented));
    return leaves;
}

/* Gives a tuple of arguments, and the tilec kernel to call with them, which `kernel` keeps alive. */
static PyObject *resolve(PyObject *kernel, PyObject *plan, PyObject *args, PyObject **target)
{
    PyObject *converted = convert_arguments(plan, args);
    *target = PyTuple_GET_ITEM(plan, PLAN_KERNEL);
    if (converted != Py_NotImplemented)
        return converted;
    Py_SETREF(converted, CALL_METHOD(kernel, "_generalize", "(O)", args));
    if (converted) {
        *target = PyTuple_GET_ITEM(converted, 0);
        Py_SETREF(converted, Py_NewRef(PyTuple_GET_ITEM(converted, 1)));
    }
    return converted;
}

static PyObject *call_kernel(PyObject *target, PyObject *args, PyObject *const options[OPTION_COUNT])
{
    Py_ssize_t count = PyTuple_GET_SIZE(args);
    PyObject *few[4 * INLINE_ARGUMENTS];
    PyObject **all =
        count + OPTION_COUNT <= (Py_ssize_t)Py_ARRAY_LENGTH(few) ? few : PyMem_New(PyObject *, count + OPTION_COUNT);
    if (!all)
        return PyErr_NoMemory();
    memcpy(all, &PyTuple_GET_ITEM(args, 0), count * sizeof(PyObject *));
    memcpy(all + count, options, OPTION_COUNT * sizeof(PyObject *));
    PyObject *result = PyObject_Vectorcall(target, all, count, names.options);
    if (all != few)
        PyMem_Free(all);
    return result;
}

static PyObject *launch_by_plan(PyObject *kernel, PyObject *plan, PyObject *args, PyObject *const *options)
{
    PyObject *target, *converted = resolve(kernel, plan, args, &target);
    PyObject *result = converted ? call_kernel(target, converted, options) : NULL;
    Py_XDECREF(converted);
    return result;
}

static void explain_error(PyObject *kernel, PyObject *args)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *explained = CALL_METHOD(kernel, "_explain", "(OO)", error, args);
    if (explained == error)
        PyErr_Restore(Py_NewRef(type), Py_NewRef(error), Py_XNewRef(traceback));
    else if (explained)
        PyErr_SetObject((PyObject *)Py_TYPE(explained), explained);
    Py_XDECREF(explained);
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
}

static bool make_names(void)
{
    if (!names.plan && (names.options = Py_BuildValue("(sss)", "grid", "stream", "dependent")) &&
        (names.stream_attributes =
             Py_BuildValue("(NN)", PyUnicode_InternFromString("cuda_stream"), PyUnicode_InternFromString("ptr"))))
        names.plan = PyUnicode_InternFromString("_plan");
    return names.plan;
}

static PyObject *launch(PyObject *module, PyObject *const *objects, Py_ssize_t count, PyObject *keywords)
{
    (void)module;
    Py_ssize_t named = keywords ? PyTuple_GET_SIZE(keywords) : 0;
    if (count != 4 || named > 1 ||
        (named &&
         PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), "programmatic_dependent_launch") != 0))
        return raise_argument_error("launch takes a stream, a grid, a kernel and a tuple of arguments, by position; "
                                    "and programmatic_dependent_launch, by name");
    PyObject *kernel = objects[2], *args = objects[3], *plan = make_names() ? current_plan(kernel) : NULL;
    PyObject *stream = plan ? find_stream(objects[0], kernel, args) : NULL, *result = NULL;
    bool is_one_block = PyTuple_Check(objects[1]) && !PyTuple_GET_SIZE(objects[1]);
    PyObject *options[] = { [OPTION_GRID] = is_one_block ? Py_None : objects[1],
                            [OPTION_STREAM] = stream,
                            [OPTION_DEPENDENT] = named ? objects[4] : Py_None };
    if (stream && !(result = launch_by_plan(kernel, plan, args, options)))
        explain_error(kernel, args);
    if (result && PyList_GET_SIZE(PyTuple_GET_ITEM(plan, PLAN_PRINTERS)))
        Py_SETREF(result, CALL_METHOD(kernel, "_deliver", "(OO)", stream, args));
    Py_XDECREF(stream);
    Py_XDECREF(plan);
    return result;
}

/* What a launch would call, and with what. */
static PyObject *resolve_launch(PyObject *module, PyObject *pair)
{
    (void)module;
    PyObject *kernel, *args, *target;
    PyObject *plan = PyArg_ParseTuple(pair, "OO", &kernel, &args) && make_names() ? current_plan(kernel) : NULL;
    PyObject *converted = plan ? resolve(kernel, plan, args, &target) : NULL;
    Py_XDECREF(plan);
    return converted ? Py_BuildValue("(ON)", target, converted) : NULL;
}

PyMethodDef cutile_functions[] = {
    { "resolve_launch", resolve_launch, METH_VARARGS, NULL },
    { "embed", embed, METH_VARARGS, NULL },
    { "launch", FAST_METHOD(launch),
      "launch(stream, grid, kernel, kernel_args, /, *, programmatic_dependent_launch=False)\n--\n\n"
      "Runs a kernel over a grid, where its arrays are. On the host, the stream is ignored." },
    { 0 },
};
