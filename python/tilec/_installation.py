"""What pip has installed beside the package: the two tools, and perhaps CUDA's math library."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from tilec import _native

# In NVIDIA's wheels for CUDA 13 and 12, and in Triton's, which a PyTorch for CUDA brings.
_IN_SITE = ("nvidia/cu13/nvvm/libdevice", "nvidia/cuda_nvcc/nvvm/libdevice", "triton/backends/nvidia/lib")
_IN_CONDA = ("nvvm/libdevice", "lib")


def offer_libdevice() -> None:
    folders = [f"{site or '.'}/{folder}" for site in sys.path for folder in _IN_SITE]
    folders += [f"{sys.prefix}/{folder}" for folder in _IN_CONDA]
    found = next(filter(os.path.isfile, (f"{folder}/libdevice.10.bc" for folder in folders)), None)
    if found:
        os.environ["TILE_LIBDEVICE_FALLBACK"] = os.path.abspath(found)


def _become(tool: str) -> NoReturn:
    path = Path(os.fsdecode(_native.library_path())).resolve().parents[1] / "bin" / tool
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # by Python
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.execv(path, [tool, *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"{tool}: cannot run {path}: {error.strerror}")


def tilec() -> NoReturn:
    _become("tilec")


def tilerun() -> NoReturn:
    _become("tilerun")
