"""Registers the operators that stand for calls in PyTorch's graphs. Import it before loading a saved graph."""

from tilec.torch import _library

_library.register()
