"""Random kernels against NumPy. `--seeds` picks which."""

import shlex
from dataclasses import replace

import pytest

from random_kernels.shrink import shrink
from random_kernels.statements import generate


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", metafunc.config.getoption("seeds"))


def test_agrees_with_numpy(device, seed, tmp_path, pytestconfig):
    case = generate(seed)
    for variant in [case] + [replace(case, constant_scalars=True)] * bool(case.scalars):
        if variant.failure(device):
            small = shrink(variant, lambda candidate: candidate.failure(device))
            folder = (pytestconfig.getoption("save_failures") or tmp_path) / f"{seed}-{device.kind}-{device.target}"
            pytest.fail(f"{small.failure(device)}\n{small.save(folder)}", pytrace=False)


class Saboteur:
    """A device that runs other source than it is given."""

    def __init__(self, device, old, new):
        self.load = lambda source: device.load(source.replace(old, new))
        self.free_modules = device.free_modules


@pytest.mark.devices("cpu")
def test_a_fault_is_caught_shrunk_and_saved(device, tilerun, tmp_path):
    faulty = Saboteur(device, "cumsum(", "-cumsum(")
    cases = (generate(seed) for seed in range(1000))
    case = next(c for c in cases if "cumsum(" in c.body and len(c.lines) > 12 and c.failure(faulty))
    small = shrink(case, lambda candidate: candidate.failure(faulty))
    assert small.failure(faulty).startswith("wrong result")
    assert len(small.lines) <= 6

    run, *expectations = [line.split(": ", 1)[1] for line in small.save(tmp_path).splitlines() if line[0] == "#"]
    arguments = shlex.split(run) + [f"--expect={text.replace(' ', '')}" for text in expectations]
    assert expectations
    assert tilerun("random.tile", *arguments, "--device=cpu", cwd=tmp_path).status == 0
