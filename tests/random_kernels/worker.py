"""Launches kernels in a child process, so that a crash or a hang fails one kernel and leaves the run going."""

import contextlib
import os
import pickle
import select
import signal
import sys
from collections.abc import Mapping
from subprocess import PIPE, Popen

import pytest

from harness import TileError
from harness.devices import Place
from harness.kernels import open_device
from harness.sanitizers import preloaded
from random_kernels.case import Buffers, Launch

TIME_LIMIT = 120


class Worker:
    def __init__(self, env: Mapping[str, str] | None = None, time_limit: float = TIME_LIMIT) -> None:
        self.env = {**os.environ, "TILE_CACHE_DIR": "off", **(env or {})}  # no kernel comes twice
        self.env |= {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)}  # fewer page faults
        self.time_limit = time_limit
        self.process: Popen[bytes] | None = None

    def run(self, place: Place, launch: Launch) -> Buffers | str:
        """The buffers afterwards, or what went wrong."""
        command = [sys.executable, "-m", "random_kernels.worker"]
        self.process = self.process or Popen(command, stdin=PIPE, stdout=PIPE, env={**self.env, **preloaded()})
        assert self.process.stdin
        assert self.process.stdout
        try:
            pickle.dump((place, launch), self.process.stdin)
            self.process.stdin.flush()
            if not select.select([self.process.stdout], [], [], self.time_limit)[0]:
                self.process.kill()
                self.stop()
                return f"hang: no answer in {self.time_limit} s"
            answer: Buffers | str = pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            status = self.stop()
            return f"crash: {signal.Signals(-status).name if status < 0 else f'exit status {status}'}"
        if isinstance(answer, str) and place.kind == "cuda":
            self.stop()  # a fault spoils the context for good
        return answer

    def stop(self) -> int:
        process, self.process = self.process, None
        if not process:
            return 0
        with contextlib.suppress(BrokenPipeError), process:
            pass
        return process.wait()


def carry_out(place: Place, launch: Launch) -> Buffers | str:
    device = open_device(place)
    buffers, arguments = launch.arguments()
    try:
        device.load(launch.source)["random"](*arguments, grid=launch.grid)
    except (TileError, pytest.fail.Exception) as error:
        return f"error: {error}"
    finally:
        device.free_modules()
    return buffers


def serve() -> None:
    with open(os.dup(1), "wb") as answers, open(0, "rb") as requests:
        os.dup2(2, 1)  # whatever a library prints must not pass for an answer
        while requests.peek(1):
            pickle.dump(carry_out(*pickle.load(requests)), answers)
            answers.flush()


if __name__ == "__main__":
    serve()
