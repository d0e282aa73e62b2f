"""Builds one kernel from many expressions, and compares each result with its reference."""

import textwrap

import numpy as np
import pytest


def assert_same(actual, expected, ulps, label):
    """Exact, the sign of zero included, unless `ulps` allows more. NaN matches NaN."""
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=label)
        return
    with np.errstate(all="ignore"):
        near = np.isfinite(expected) & (abs(actual.astype(np.float64) - expected) <= ulps * abs(np.spacing(expected)))
    np.testing.assert_array_equal(np.where(near, expected, actual), expected, err_msg=label)
    zeros = (expected == 0) & (actual == 0)
    np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]), err_msg=f"{label}: signs")


def literal(value):
    return f"{value.dtype.name}({value.item()!r})"


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def run(device):
    """run(body, x=x, ...) launches a kernel with that body, whose parameters are named by the keywords."""

    def launch(body, /, *, top="", grid=1, **arguments):
        body = textwrap.indent(textwrap.dedent(body), "    ")
        source = f"import core as ct\nimport math\n{textwrap.dedent(top)}\nkernel k({', '.join(arguments)}):\n{body}\n"
        device.load(source).k(*arguments.values(), grid=grid)

    return launch


@pytest.fixture
def check(run):
    """check({expression: expected}, x=x, ...) compares value, dtype and shape.

    Each keyword is loaded whole, as a tile; `arrays` are passed as they are. With `folded`, the keywords are vectors,
    and every expression is also applied to their elements as typed constants.
    """

    def compare(cases, /, *, top="", setup="", arrays=None, ulps=0, folded=False, **tiles):
        cases = {text: np.asarray(expected) for text, expected in cases.items()}
        lines = [f"{name} = load({name}, {(0,) * tile.ndim}, {tile.shape})" for name, tile in tiles.items()]
        lines.append(textwrap.dedent(setup))
        if folded:
            rows = ", ".join(f"({', '.join(map(literal, row))},)" for row in zip(*tiles.values(), strict=True))
            top += f"\nROWS = {rows}"
            for text, expected in list(cases.items()):
                each = f"tuple({text} for {', '.join(tiles)}, in ROWS)"
                cases[f"astile({each}, dtype={expected.dtype.name})"] = expected
        outputs = {}
        for text, expected in cases.items():
            name = f"out{len(outputs)}"
            outputs[name] = np.full(expected.shape, 99, expected.dtype)
            lines += [
                f"result = {text}",
                f"static_assert(result.dtype == {name}.dtype and result.shape == {expected.shape}, {text!r})",
                f"store({name}, {(0,) * expected.ndim}, result)",
            ]
        run("\n".join(lines), top=top, **tiles, **(arrays or {}), **outputs)
        for (text, expected), actual in zip(cases.items(), outputs.values(), strict=True):
            assert_same(actual, expected, ulps, text)

    return compare
