"""Ctrl-C and other signals during long calls."""

import subprocess
import sys

import pytest

PRELUDE = """
import signal, sys, time, numpy as np, tilec

module = tilec.loads('''
@tune(N=(16, 32))
kernel spin(x, steps, N: Constant[int] = 16):
    t = load(x, 0, N)
    for i in range(steps):
        t = t * t + 1
    store(x, 0, t)

kernel long(x):
    t = load(x, (0, 0), (64, 64))
    for i in static_iter(range(400)):
        t = exp(t) + cumsum(t, 1) * i
    store(x, (0, 0), t)
''', device=DEVICE)
x, forever = np.zeros(16, np.int32), 2**62
module.spin(x, np.int64(0))

def soon(handler, seconds=0.3):
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, seconds)
"""


@pytest.fixture
def run(environment):
    def run(program, device="cpu"):
        command = [sys.executable, "-c", PRELUDE.replace("DEVICE", repr(device)) + program]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr

    return run


@pytest.mark.parametrize(
    ("device", "call"),
    [
        ("cpu", "spin(x, np.int64(forever), grid=8)"),
        ("emu", "spin(x, np.int64(forever))"),
        ("cpu", "spin.time(x, np.int64(forever))"),
        ("cpu", "spin.tune(x, np.int64(forever))"),
        ("cpu", "long.compile(np.zeros((64, 64), np.float32))"),
    ],
)
def test_ctrl_c_stops_a_call_and_the_module_goes_on(run, device, call):
    program = f"""
soon(signal.default_int_handler)
started = time.monotonic()
try:
    module.{call}
except KeyboardInterrupt:
    assert time.monotonic() - started < 5
else:
    raise SystemExit("it ended first")
x[:] = 2
module.spin(x, np.int64(2))
assert x.tolist() == [26] * 16
"""
    run(program, device)


def test_exit_waits_for_a_compile_that_was_left_behind(run):
    """At several of its stages, since LLVM adds to what exit destroys as it goes."""
    for seconds in (0.05, 0.1, 0.15, 0.2, 0.3, 0.4):
        run(f"""
soon(lambda *_: sys.exit(0), {seconds})
module.long.compile(np.zeros((64, 64), np.float32))
""")


def test_a_handler_that_returns_lets_the_launch_go_on(run):
    run("""
def give_up(*_):
    raise TimeoutError

def try_to_launch(*_):
    try:
        module.spin(x, np.int64(0))
    except RuntimeError as error:
        assert "signal handler" in str(error)
        soon(give_up)

soon(try_to_launch)
try:
    module.spin(x, np.int64(forever))
except TimeoutError:
    pass
""")
