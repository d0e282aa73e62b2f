"""Loose integers of any size, against Python's."""

import random

OPERATORS = ["+", "-", "*", "/", "//", "%", "&", "|", "^", "<", "=="]


def test_arithmetic_is_pythons(tilec, tmp_path):
    rng = random.Random(0)

    def number():
        bits = rng.choice([1, 31, 32, 33, 53, 63, 64, 65, 96, 200])
        return rng.choice([-1, 1]) * rng.choice([rng.getrandbits(bits) + 1, 2**bits, 2**bits - 1])

    expressions = []
    for _ in range(150):
        x, y, count = number(), number(), rng.randrange(130)
        expressions += [f"({x}) {operator} ({y})" for operator in OPERATORS]
        expressions += [f"({x}) << {count}", f"({x}) >> {count}", f"({x}) ** {count % 5}", f"~({x})"]
        expressions += [f"float({x})", f"int({x / 3})", f"({x}) < {float(x)}", f"int('{x % 10**18}')"]
    checks = "".join(f"    static_assert(({text}) == {eval(text)!r})\n" for text in expressions)
    (tmp_path / "k.tile").write_text(f"kernel k():\n{checks}    static_assert(False, 'reached the end')")
    assert "error: static assertion failed: reached the end" in tilec(tmp_path / "k.tile", "--emit", "ir").err
