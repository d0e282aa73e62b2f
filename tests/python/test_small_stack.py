"""Python's own frames, and an error's buffer, share the stack with libtile's."""

import sys
from pathlib import Path

import pytest

from harness.sanitizers import runtimes
from harness.tools import run_program

PROGRAM = """
import threading
import numpy as np
import tilec

def work():
    a, c = np.ones((96, 96), np.float32), np.zeros((96, 96), np.float32)
    tilec.load("kernels.matmul", device="cpu").matmul(a, a, c)
    module = tilec.loads("kernel k(x, N: Constant[int] = 2):\\n    print(load(x, (0, 0), ()))")
    module.k(c)
    head = "from kernels.matmul import matmul\\nhost def f(a, N: Constant = a.size):\\n"
    tilec.loads(head + "    matmul(a, a, empty_like(a))").f(a)
    try:
        module.k(c, M=1)
    except tilec.ArgumentError as error:
        print(error)

threading.stack_size(64 << 10)
threading.Thread(target=work).start()
"""


def test_a_thread_with_a_small_stack(package):
    if runtimes():
        pytest.skip("a sanitizer makes frames larger")
    result = run_program(sys.executable, "-c", PROGRAM, env={"PYTHONPATH": str(Path(package.__file__).parents[1])})
    assert result.status == 0 and result.out.startswith("96") and "no parameter 'M'" in result.out, result
