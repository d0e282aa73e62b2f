"""What a kernel's annotations say, and how its arguments reach it."""

from __future__ import annotations

import dataclasses
import inspect
import sys
import typing
from dataclasses import dataclass
from types import FunctionType
from typing import Annotated, Any

from tilec import _native
from tilec._errors import ArgumentError
from tilec.cutile._lender import Code, Lender
from tilec.cutile._types import DTYPES, ArrayAnnotation, ConstantAnnotation, ListAnnotation, WideScalar

# An array with constant extents and strides. It takes the array, then for each of the two a tuple of
# axes, each followed by its value.
FIX = Code("_fix")


@dataclass(frozen=True)
class Parameter:
    """Or an item of one that is a tuple. Its `items` end in None if the one before stands for any number."""

    is_constant: bool = False
    is_wide_scalar: bool = False
    array: ArrayAnnotation = dataclasses.field(default_factory=ArrayAnnotation)
    is_list: bool = False
    items: tuple[Parameter | None, ...] | None = None

    @property
    def is_wide_array(self) -> bool:
        return self.array.index_dtype is DTYPES["int64"]

    @property
    def static_axes(self) -> dict[str, tuple[int, ...]]:
        axes = {"shape": self.array.static_shape_dims, "strides": self.array.static_stride_dims}
        return axes if any(axes.values()) else {}

    @property
    def annotation(self) -> str | None:
        """The language's, or None if it has none that says the same."""
        if self.items is not None:
            found = {
                None if item.static_axes or item.is_wide_scalar else item.annotation for item in self.items if item
            }
            return found.pop() if len(found) == 1 else None
        if self.is_list and self.static_axes:
            return None
        kinds = {
            "Constant": self.is_constant,
            "ScalarInt64": self.is_wide_scalar,
            "IndexedWithInt64": self.is_wide_array,
        }
        return next((name for name, holds in kinds.items() if holds), "")


def _read(annotation: object, is_constant: bool = False) -> Parameter:
    marks: list[Any] = []
    if typing.get_origin(annotation) is Annotated:
        annotation, *marks = typing.get_args(annotation)
    found = {type(mark): mark for mark in marks[::-1]}
    is_constant |= ConstantAnnotation in found
    if typing.get_origin(annotation) is tuple:
        return Parameter(
            items=tuple(None if it is ... else _read(it, is_constant) for it in typing.get_args(annotation))
        )
    array = found[ListAnnotation].element if ListAnnotation in found else found.get(ArrayAnnotation, ArrayAnnotation())
    return Parameter(is_constant, WideScalar in found, array, ListAnnotation in found)


def read_parameters(function: FunctionType) -> dict[str, Parameter]:
    hints = typing.get_type_hints(function, include_extras=True)
    return {name: _read(hints.get(name)) for name in inspect.signature(function, follow_wrapped=False).parameters}


def is_run_time(value: object) -> bool:
    """Whether a launch takes it as it is: a number, an array or a list."""
    numpy = sys.modules.get("numpy")
    is_number = isinstance(value, int | float | complex) or (numpy and isinstance(value, numpy.number | numpy.bool_))
    return bool(is_number or isinstance(value, list) or hasattr(type(value), "__dlpack__"))


def _measure(array: Any, what: str, axes: tuple[int, ...]) -> tuple[int, ...]:
    if not hasattr(array, "shape"):
        raise ArgumentError(f"is a {type(array).__name__}, but is annotated as an array")
    if what == "shape":
        sizes = tuple(array.shape)
    elif hasattr(array, "stride"):
        sizes = array.stride()
    else:
        sizes = tuple(stride // array.itemsize for stride in array.strides)
    for axis in axes:
        if not -len(sizes) <= axis < len(sizes):
            raise ValueError(f"an annotation makes axis {axis} static, but the array has rank {len(sizes)}")
    return tuple(number for axis in axes for number in (axis, sizes[axis]))


@dataclass(frozen=True)
class _StaticList:
    arrays: Any
    fix: Any

    def __len__(self) -> int:
        return len(self.arrays)

    def __getitem__(self, index: int) -> Any:
        return self.fix(self.arrays[index])


class Flattening:
    """Splits any arguments into two tuples of run-time values, and an expression that puts them together again."""

    def __init__(self, lender: Lender) -> None:
        self._lender = lender
        self.narrow: list[object] = []
        self.wide: list[object] = []  # are IndexedWithInt64

    def _items(self, value: tuple[object, ...], parameter: Parameter) -> str:
        items = parameter.items if parameter.items is not None else (parameter, None)
        items = items[:1] * len(value) if None in items else items
        if len(items) != len(value):
            raise ArgumentError(f"has {len(value)} items, but is annotated as a tuple of {len(items)}")
        return "".join(f"{self.add(one, item or parameter)}, " for one, item in zip(value, items, strict=True))

    def _fixed(self, text: str, value: Any, parameter: Parameter) -> str:
        found = {
            tuple(_measure(array, what, axes) for what, axes in parameter.static_axes.items())
            for array in (value if isinstance(value, list) else [value])
        }
        if len(found) != 1:
            raise ValueError("the arrays of a list must agree in their static extents and strides")
        fix = f"(lambda array: {FIX.text}(array, *{found.pop()}))"
        return f"{self._lender.express(_StaticList)}({text}, {fix})" if isinstance(value, list) else f"{fix}({text})"

    def add(self, value: Any, parameter: Parameter) -> str:
        if isinstance(value, tuple):
            return f"({self._items(value, parameter)})"
        if parameter.items is not None:
            raise ArgumentError(f"is a {type(value).__name__}, but is annotated as a tuple")
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return self._lender.express_struct(value, lambda field: self.add(field, parameter))
        if not is_run_time(value) and hasattr(value, "__cuda_array_interface__"):
            raise ArgumentError(
                f"{type(value).__name__} has no __dlpack__; pass cupy.asarray or torch.as_tensor of it, "
                "which shares its memory"
            )
        if parameter.is_constant or not is_run_time(value):
            return self._lender.express(value)
        if parameter.is_wide_scalar and isinstance(value, int):
            value = _native.scalar(_native.dtype_code("int64"), value.to_bytes(8, sys.byteorder, signed=True))
        name, values = ("wide", self.wide) if parameter.is_wide_array else ("narrow", self.narrow)
        values.append(value)
        text = f"{name}[{len(values) - 1}]"
        return self._fixed(text, value, parameter) if parameter.static_axes else text
