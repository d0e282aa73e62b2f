"""Runs tilerun and tilec: as processes of their own, or many times in one."""

import functools
import os
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from harness.tree import Tree

TIME_LIMIT = 240


@dataclass(frozen=True)
class Result:
    status: int  # negative for a signal
    out: str
    err: str


def decode_output(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def run_program(*command: object, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> Result:
    done = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=TIME_LIMIT,
    )
    return Result(done.returncode, decode_output(done.stdout), decode_output(done.stderr))


def build_program(tree: Tree, source: str, folder: Path) -> Path:
    """A C program that is linked with libtile."""
    (folder / "program.c").write_text(source)
    link = [str(tree.library), f"-Wl,-rpath,{tree.library.parent}", "-pthread"]
    subprocess.run(["cc", f"-I{tree.include}", "program.c", *link, "-o", "program"], cwd=folder, check=True)
    return folder / "program"


def drain(file: IO[bytes]) -> str:
    file.seek(0)
    data = file.read()
    file.seek(0)
    file.truncate()
    return decode_output(data)


class ToolServer:
    """A tests/toolserver process, which loads LLVM and makes a CUDA context just once."""

    def __init__(self) -> None:
        self.out, self.err = (tempfile.TemporaryFile(buffering=0) for _ in range(2))  # noqa: SIM115
        self.channel, theirs = socket.socketpair()
        self.channel.settimeout(TIME_LIMIT)
        with theirs:
            program = Tree.from_environment().programs / "tests/toolserver"
            self.process = subprocess.Popen([program], stdin=theirs.fileno(), stdout=self.out, stderr=self.err)

    def run(self, folder: Path, command: Sequence[str]) -> Result:
        words = [str(len(command)), str(folder), *command]
        try:
            self.channel.sendall(b"".join(os.fsencode(word) + b"\0" for word in words))
            reply = self.channel.recv(1)
        except TimeoutError:
            self.process.kill()
            reply = b""
        except ConnectionError:
            reply = b""
        return Result(reply[0], drain(self.out), drain(self.err)) if reply else self.stop()

    def stop(self) -> Result:
        self.channel.close()
        return Result(self.process.wait(), drain(self.out), drain(self.err))


@functools.cache
def tool_server() -> ToolServer:
    return ToolServer()


def stop_tool_server() -> Result | None:
    if not tool_server.cache_info().currsize:
        return None
    server = tool_server()
    tool_server.cache_clear()
    return server.stop()


def run_tool(folder: Path, *command: str) -> Result:
    server = tool_server()
    result = server.run(folder, command)
    if server.process.poll() is not None:
        tool_server.cache_clear()
        # Whatever its status, a server that has ended did not report an ordinary error.
        return Result(result.status if result.status < 0 else 128, result.out, result.err)
    return result
