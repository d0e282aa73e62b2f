"""What tests against NumPy import: see tests/README.md."""

from harness.arguments import Expr
from harness.floats import decode, encode
from harness.libtile import TileError

__all__ = ["Expr", "TileError", "decode", "encode"]
