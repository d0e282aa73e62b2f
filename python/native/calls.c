/* Calls out of the extension: to the package's Python code, and to libtile. */
#include "native.h"

#include <unistd.h>

/* torch.compile's switch for this thread, or NULL while PyTorch is not imported. */
static PyObject *find_compile_switch(void)
{
    static PyObject *name, *found;
    if (!name)
        name = PyUnicode_InternFromString("torch._C._dynamo.eval_frame");
    PyObject *module = name && !found ? PyDict_GetItem(PyImport_GetModuleDict(), name) : NULL;
    if (module)
        found = PyObject_GetAttrString(module, "set_eval_frame");
    PyErr_Clear();
    return found;
}

/* A launch breaks torch.compile's graph, and that would go on to trace the hook, and drop some of its effects. */
PyObject *call_hook(PyObject *hook, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyObject *tuple = Py_VaBuildValue(format, arguments);
    va_end(arguments);
    if (!tuple)
        return NULL;
    PyObject *set = find_compile_switch(), *earlier = set ? PyObject_CallOneArg(set, Py_None) : Py_NewRef(Py_None);
    PyObject *result = earlier ? PyObject_Call(hook, tuple, NULL) : NULL;
    if (earlier && earlier != Py_None) {
        PyObject *type, *error, *traceback;
        PyErr_Fetch(&type, &error, &traceback);
        Py_XDECREF(PyObject_CallOneArg(set, earlier));
        PyErr_Restore(type, error, traceback);
    }
    Py_XDECREF(earlier);
    Py_DECREF(tuple);
    return result;
}

struct unlocked {
    PyThreadState *thread;
    bool stopped; /* by a handler's exception, which is set */
};

/* The thread that is running signal handlers from within libtile, or NULL. */
static PyThreadState *handling;

static int run_signal_handlers(void *context)
{
    struct unlocked *unlocked = context;
    if (unlocked->stopped || gettid() != getpid()) /* only the main thread runs them */
        return unlocked->stopped;
    PyEval_RestoreThread(unlocked->thread);
    handling = unlocked->thread;
    unlocked->stopped = PyErr_CheckSignals() != 0;
    handling = NULL;
    PyEval_SaveThread();
    return unlocked->stopped;
}

tile_status run_unlocked(action *act, void *context)
{
    if (handling && handling == PyThreadState_Get()) {
        PyErr_SetString(PyExc_RuntimeError, "a signal handler cannot use tilec while it has interrupted tilec; "
                                            "set a flag, or raise an exception, and act on it outside the handler");
        return TILE_EINTERRUPT;
    }
    tile_error err;
    struct unlocked unlocked = { PyEval_SaveThread(), false };
    tile_set_interrupt(run_signal_handlers, &unlocked);
    tile_status status = act(context, &err);
    tile_set_interrupt(NULL, NULL);
    PyEval_RestoreThread(unlocked.thread);
    if (unlocked.stopped)
        return TILE_EINTERRUPT;
    if (status != TILE_OK)
        raise_tile_error(&err);
    return status;
}
