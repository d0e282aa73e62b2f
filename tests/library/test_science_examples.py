"""The examples of random numbers, special functions, device functions and callbacks."""

import calendar
import shutil

import numpy as np
import pytest
import scipy.special

from harness.tools import run_program
from harness.tree import SOURCE

EXAMPLES = SOURCE / "examples"


def lognormal_call(mean, variance, strike):
    """The mean payoff of a call on exp(X), for a normal X."""
    lower = (mean - np.log(strike)) / variance**0.5
    return np.exp(mean + variance / 2) * scipy.special.ndtr(lower + variance**0.5) - strike * scipy.special.ndtr(lower)


def test_option_pricing(device):
    spot, strike, rate, volatility, years, paths = 100.0, 105.0, 0.05, 0.2, 1.5, 30_001
    module, (prices, again) = device.load(EXAMPLES / "option_pricing.tile"), np.zeros((2, 2))
    module.option_pricing(prices, spot, strike, rate, volatility, years, paths)
    module.option_pricing(again, spot, strike, rate, volatility, years, paths, TILE=32)
    np.testing.assert_allclose(again, prices, 1e-5)
    times = years * np.arange(1, 17) / 16
    for price, dates, deviation in zip(prices, (times[-1:], times), (17.5, 8.5), strict=True):
        mean = np.log(spot) + (rate - volatility**2 / 2) * dates.mean()
        exact = np.exp(-rate * years) * lognormal_call(
            mean, volatility**2 * np.minimum.outer(dates, dates).mean(), strike
        )
        assert abs(price - exact) < 4 * deviation / paths**0.5


@pytest.mark.parametrize(("part", "k", "tolerance"), [("f4", 5 + 0.25j, 1e-4), ("f8", np.float64(12), 1e-9)])
def test_helmholtz(device, part, k, tolerance):
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (50, 2)).astype(part)
    charges = points[::-1].copy().view(np.result_type(part, np.complex64))[:37, 0]
    records, out = points.view([("x", part), ("y", part)])[:, 0], np.zeros(20, charges.dtype)
    device.load(EXAMPLES / "helmholtz.tile").helmholtz(records[30:], records[:37], charges, out, k)
    distances = np.linalg.norm(points[30:, None].astype(float) - points[:37], axis=2)
    want = 0.25j * np.where(distances == 0, 0, scipy.special.hankel1(0, k * distances)) @ charges
    np.testing.assert_allclose(out, want, tolerance)


def build_nullable(tree, folder):
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")
    if not nvcc:
        pytest.skip("no CUDA toolkit")
    shutil.copytree(EXAMPLES / "nullable", folder, dirs_exist_ok=True)
    made = run_program("make", f"TILEC={tree.bin}/tilec", f"NVCC={nvcc}", cwd=folder, env={"MAKEFLAGS": ""})
    assert made.status == 0 and "revenue returns Masked[float32]" in made.err, made.out + made.err
    return folder / "apply"


def test_the_nullable_function_links(tree, tmp_path):
    assert build_nullable(tree, tmp_path).exists()


@pytest.mark.devices("cuda:sm_90a")
def test_the_nullable_function_runs_in_cuda_c(place, tree, tmp_path):
    result = run_program(build_nullable(tree, tmp_path))
    assert result.out.split() == ["7.5", "24", "NA", "0", "NA", "NA"], result.err


def test_the_callback(tree):
    result = run_program(tree.programs / "examples/callback")
    assert list(map(int, result.out.split())) == np.cumsum(calendar.mdays[1:]).tolist(), result.err
