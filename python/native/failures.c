/* Asserts that failed on a GPU, which a program that never calls synchronize must still hear of. */
#include "native.h"

#include <pthread.h>
#include <stdatomic.h>

/* Only ever added to, so it can be read without the interpreter's lock. */
struct gpu {
    tile_device *device;
    const struct gpu *next;
};

static const struct gpu *_Atomic gpus;

tile_status check_gpus(const tile_device *skipped, bool wait, tile_error *err)
{
    tile_status status = TILE_OK;
    for (const struct gpu *gpu = gpus; gpu && status == TILE_OK; gpu = gpu->next)
        if (gpu->device != skipped)
            status = tile_device_check(gpu->device, wait, err);
    return status;
}

/* A forked child cannot use its parent's GPUs, and is not to blame for them. */
static void forget_gpus(void)
{
    gpus = NULL;
}

static PyObject *watch_gpu(PyObject *module, PyObject *capsule)
{
    (void)module;
    tile_device *device = PyCapsule_GetPointer(capsule, DEVICE_CAPSULE);
    if (!device)
        return NULL;
    struct gpu *gpu = gpus || !pthread_atfork(NULL, NULL, forget_gpus) ? malloc(sizeof *gpu) : NULL;
    if (!gpu)
        return PyErr_NoMemory();
    Py_INCREF(capsule); /* for good */
    *gpu = (struct gpu){ device, gpus };
    gpus = gpu;
    Py_RETURN_NONE;
}

static tile_status do_check(void *wait, tile_error *err)
{
    return check_gpus(NULL, *(int *)wait, err);
}

static PyObject *check(PyObject *module, PyObject *args)
{
    (void)module;
    int wait;
    return PyArg_ParseTuple(args, "p", &wait) && (!gpus || run_unlocked(do_check, &wait) == TILE_OK)
               ? Py_NewRef(Py_None)
               : NULL;
}

/* The C library then goes on with the remaining handlers. */
static void replace_success(int status, void *unused)
{
    (void)unused;
    if (status == EXIT_SUCCESS)
        exit(EXIT_FAILURE);
}

/* Python's own exit handlers cannot change the status. */
static PyObject *fail_at_exit(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    return on_exit(replace_success, NULL) ? PyErr_NoMemory() : Py_NewRef(Py_None);
}

PyMethodDef failure_functions[] = {
    { "watch_gpu", watch_gpu, METH_O, NULL },
    { "check_gpus", check, METH_VARARGS, NULL },
    { "fail_at_exit", fail_at_exit, METH_NOARGS, NULL },
    { 0 },
};
