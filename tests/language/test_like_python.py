"""Where the language promises Python's meaning, Python itself is the reference: both run the same text."""

import itertools
import math
from pathlib import Path

import numpy as np
import pytest

FUNCTIONS = Path(__file__).parent / "modules/like_python.tile"
IN_PYTHON = {}
exec(FUNCTIONS.read_text(), IN_PYTHON)
NAMES = [name for name, value in IN_PYTHON.items() if callable(value) and not name.startswith("_")]
PAIRS = list(itertools.product([-8, -1, 0, 1, 2, 3, 7, 12], repeat=2))


@pytest.mark.parametrize("names", [NAMES[i::4] for i in range(4)], ids=lambda names: names[0])
def test_functions(run, names):
    """Each block takes one pair at run time; the first also takes a few as constants."""
    constant = PAIRS[5::13]
    body = f"""
        a, b = load(pairs, (bid(0), 0), ()), load(pairs, (bid(0), 1), ())
        for i, function in enumerate(({", ".join(names)},)):
            store(out, (i, bid(0)), int32(function(a, b)))
            if bid(0) == 0:
                for j, pair in enumerate({tuple(constant)}):
                    store(out, (i, {len(PAIRS)} + j), int32(function(*pair)))
    """
    out = np.full((len(names), len(PAIRS + constant)), -99, np.int32)
    run(body, top=FUNCTIONS.read_text(), grid=len(PAIRS), pairs=np.int32(PAIRS), out=out)
    for name, row in zip(names, out, strict=True):
        assert row.tolist() == [IN_PYTHON[name](*pair) for pair in PAIRS + constant], name


LOOSE = """
-7 // 2; -7 % 2; 7 % -2; -5.0 % 3.0; 7.5 // 2; 1 / 3; 2 ** -1; -2 ** 2; 2 ** 3 ** 2; 2.0 ** 0.5; 0.1 + 0.2; -0.0
2 ** 100 // 2 ** 90; (1 << 200) % 1000003; -(10 ** 30) // 7 % 1000; 10 ** 30 / 10 ** 28
3 * 10 ** 25 - 29999999999999999999999999
(1 << 70) >> 68; -1 >> 100; (-1 << 80) & ((1 << 82) - 1) == 3 << 80; ~5; 6 & -3 | 8 ^ 1; 0xFF + 0o17 + 0b11 + 1_000
True + True; -True; True & False; 1 == 1.0; 2 ** 53 + 1 != 2.0 ** 53; 2 ** 53 + 1 > 2.0 ** 53; 10 ** 400 > 1e308
1 < 2 <= 2 != 3; 1 < 2 > 3; not 0; not 2.5; 3 if () else 4; 3 if "x" else 4; 3 if None else 4
int(-2.9); int(1e20) // 10 ** 15; float(3); float("inf"); float("-inf"); float("nan") == float("nan"); bool(2)
bool(0.0); int(True)
abs(-3); abs(-2.5); min(3, 1, 2); max(2, 2.5); pow(2, 10); divmod(-7, 2)[0]; divmod(7, -2)[1]
sum((1, 2, 3)); max((4, 9, 2)); min((4, 9, 2)); any((0, 1)); all((1, 0)); all(())
sum(i * i for i in range(5) if i != 2)
len(()); len((1, (2, 3))); (1, 2, 3)[-1]; (1, 2, 3, 4)[1:][::-2][1]; len((1,) + (2, 3)); len((0,) * 3)
(*(1, 2), 3)[1]
2 in (1, 2); 2.0 not in (1, 2); (1, 2) == (1.0, 2); (1, 2) != (1, 2, 3); (1, 2) < (1, 3); (2,) >= (1, 9)
tuple(a * b for a, b in zip((1, 2, 3), (4, 5)))[1]; tuple(i + x for i, x in enumerate((5, 6)))[1]
tuple(range(9, 0, -4))[2]
tuple(i * j for i in (1, 2) for j in (3, 4))[2]; len(range(0, 10, 3))
"a" == 'a'; "ab" == "a" "b"; "a" != "b"; "a" == 1; None == 0; None is None; 0 is not None; (1,) == 1
"b" in ("a", "b"); 0 or 16; 3 or 16; 3 and 7; 0 and 7; 0.0 or 2.5; None or 0 or 4; "x" and 2 and True
math.sqrt(2); math.log(2); 1 / math.log2(8); math.exp(1); math.pi; math.fabs(-2); math.isinf(math.inf)
math.hypot(3, 4)
"""


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_loose_constants(check):
    expressions = [text.strip() for line in LOOSE.strip().splitlines() for text in line.split(";")]
    values = {text: eval(text, {"math": math}) for text in expressions}
    for kind, dtype in ((bool, "bool"), (int, "int64"), (float, "float64")):
        chosen = {text: value for text, value in values.items() if type(value) is kind}
        for start in range(0, len(chosen), 32):
            part = list(chosen.items())[start : start + 32]
            check({f"full((), {text}, {dtype})": np.array(value, dtype) for text, value in part})
