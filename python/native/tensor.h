/* PyTorch's tensors, as far as a warm launch deals with them. _torch.py does the same, and the rest, in Python. */
#ifndef TILE_PYTHON_TENSOR_H
#define TILE_PYTHON_TENSOR_H

#include "native.h"

/* torch.Tensor, once the first has been seen, if this PyTorch has all that the functions below need; else NULL. */
extern PyTypeObject *tensor_type;

/* False, with no exception, unless the tensor's memory is all there, and holds its values as they are. */
bool tensor_read(PyObject *tensor, tile_arg *arg, int *place);
/* False with an exception set. */
bool tensor_current_stream(int gpu, void **stream);
/* Whether autograd records what is done with it. */
bool tensor_needs_gradient(PyObject *tensor);
/* Lets autograd know that the values that it saved are gone. */
void tensor_note_write(PyObject *tensor);
/* These three need no interpreter. The first gives NULL if it cannot make the tensor, which is on the current stream.
 */
void *tensor_new(tile_dtype dtype, int rank, const int64_t *shape, const int64_t *strides, int place);
void *tensor_address(void *handle);
void tensor_drop(void *handle);
/* A new reference to its Python object. */
PyObject *tensor_wrap(void *handle);
/* Whether a tracer or a dispatch mode may be following this thread's operations. */
bool tensors_are_watched(void);
bool tensors_are_profiled(void);
/* Whether forward-mode autograd is in use. */
bool tensors_may_be_dual(void);

#endif
