"""Assembles PTX, since LLVM and the emulator both let bad PTX through."""

import functools
import os
import re
import shutil
import subprocess

import pytest


@functools.cache
def find_ptxas() -> str | None:
    if "TILE_TEST_NO_PTXAS" in os.environ:
        return None
    return shutil.which("ptxas") or shutil.which("ptxas", path=os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin")


@functools.cache
def assemble(ptx: str, may_spill: bool = True) -> None:
    """Fails the test if ptxas rejects `ptx`, gives up an optimization (C75xx) or spills where it may not."""
    ptxas = find_ptxas()
    target = re.search(r"^\.target (\w+)", ptx, re.MULTILINE)
    if not target:
        pytest.fail("the PTX names no target", pytrace=False)
    if not ptxas:
        return
    command = [ptxas, "-v", "-arch", target[1], "-o", os.devnull, "-"]
    if ".entry" not in ptx:
        command.append("--compile-only")
    done = subprocess.run(command, input=ptx, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    spilled = re.search(r"\b[1-9]\d* bytes spill", done.stdout)
    if done.returncode or re.search(r"\bC75\d\d\b", done.stdout) or (spilled and not may_spill):
        pytest.fail(f"ptxas, for {target[1]}:\n{done.stdout}", pytrace=False)


def assemble_each(text: str, may_spill: bool = True) -> None:
    """For a host function too, whose text has the PTX of each kernel that it launches, if any."""
    for ptx in re.split(r"(?m)^(?=\.version)", text)[1:] or ([text] if text.strip() else []):
        assemble(ptx, may_spill)


def lacks_libdevice(message: str) -> bool:
    """Whether an error only says that GPU math needs a CUDA toolkit, on a machine that indeed has none."""
    return "libdevice" in message and not shutil.which("nvcc") and not os.path.isdir("/usr/local/cuda/nvvm")
