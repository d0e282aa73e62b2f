"""The host program's locale changes neither how numbers are read nor how they are printed."""

import locale
import shutil

import numpy as np
import pytest

from harness.tools import run_program

SOURCE = """
kernel show(x):
    t = load(x, 0, ()) * 1.5
    print(t, f"{t:6.2f}", f"{t * 0 - 1.7e308:.999f}", static_eval(f"{float('0.25'):.1e}"))
"""


@pytest.fixture(params=["<U002C>", "<U066B>"], ids=["comma", "two bytes"])
def decimal_point(request, tmp_path, monkeypatch):
    if not shutil.which("localedef"):
        pytest.skip("needs localedef")
    name = f"point{request.param_index}"
    definition = tmp_path / "definition"
    definition.write_text(
        f'LC_NUMERIC\ndecimal_point "{request.param}"\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    )
    run_program("localedef", "--force", "--charmap=UTF-8", "--inputfile", definition, tmp_path / name)
    if not (tmp_path / name / "LC_NUMERIC").exists():
        pytest.skip("needs localedef's character maps (Debian: locales)")
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    locale.setlocale(locale.LC_NUMERIC, name)
    yield locale.localeconv()["decimal_point"]
    locale.setlocale(locale.LC_NUMERIC, "C")


def test_numbers_keep_their_point(device, decimal_point):
    assert decimal_point != "."
    device.load(SOURCE).show(np.array([1.5]))
    assert device.printed() == f"2.250000   2.25 {-1.7e308:.999f} 2.5e-01\n"
    assert locale.localeconv()["decimal_point"] == decimal_point
