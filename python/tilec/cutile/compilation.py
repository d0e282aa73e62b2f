"""cuTile's export of cubins and bytecode, which is missing. It can be imported, and a use says what to do instead."""

from typing import NoReturn

from tilec.cutile._errors import TileUnsupportedFeatureError


class _Missing(TileUnsupportedFeatureError, AttributeError):
    pass


def __getattr__(name: str) -> NoReturn:
    raise _Missing(
        f"tilec.cutile has no compilation.{name}; kernel.emit('ptx', *args) gives a kernel's code, "
        "and a kernel in a .tile file can be compiled ahead of time into a bundle"
    )
