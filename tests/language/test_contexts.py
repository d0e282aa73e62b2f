"""`with`, `**kwargs`, properties and the like. Python runs the same text, and is the reference."""

import contextlib
import textwrap

import numpy as np
import pytest

from harness import TileError

MANAGERS = """
@contextmanager
def span(log, start, end=0):
    note(log, start)
    yield start + 1
    note(log, end or -start)

@contextmanager
def nested(log, deep, **rest):
    note(log, 50)
    if deep:
        with span(log, 60, **rest) as inner:
            yield inner, 1
            note(log, 61)
    else:
        yield 0, 0
    with span(log, 70):
        for i in range(2):
            note(log, 71 + i)

@contextmanager
def counter(log, count):
    yield lambda: note(log, count)
    count += 1

struct Guard:
    log: object
    level: object

    def __enter__(self):
        note(self.log, self.level)
        return self.twice

    def __exit__(self, *unused):
        note(self.log, -self.level)

    def __setitem__(self, at, value):
        note(self.log, at * value)

    @property
    def twice(self):
        return 2 * self.level

    @staticmethod
    def of(log):
        return Guard(log, 7)

def keywords(a, /, b=2, **rest):
    return a + 10 * b + sum(len(key) * value for key, value in rest.items()) + rest.get("c", 1000)

def forward(*values, **named):
    return keywords(*values, **named) if named and "skip" not in named else -1
"""
NOTE = "def note(log, value):\n    store(log, 0, log[0] + 1)\n    store(log, log[0], value)\n"
BODIES = {
    "in order": "with span(log, 10) as a, span(log, a, end=5):\n    note(log, a)\nnote(log, a)",
    "in brackets": "with (span(log, 1), span(log, 2) as b,\n      span(log, 3),):\n    note(log, b)\n"
    "with (span(log, 4), span(log, 5)):\n    pass",
    "break and continue": """
        total = 0
        for i in range(4):
            with span(log, 10 + i) as first:
                with Guard(log, 20 + i):
                    total += first
                    if i == n:
                        break
                    if i == 1:
                        continue
                    total += 100
                note(log, 30)
            note(log, 40)
        note(log, total)""",
    "return": """
        def early():
            with span(log, 10), Guard.of(log) as level:
                if n < 2:
                    return level
                note(log, 11)
            return 12
        note(log, early())""",
    "yield within with": "for deep in (True, False):\n    with nested(log, deep, end=n + 1) as (a, b):\n"
    "        note(log, a + b)",
    "closure": "with counter(log, n) as show:\n    show()\nshow()",
    "keywords": "note(log, forward(1, b=n, a=3, long=n))\nnote(log, forward(1, **dict(c=n), **dict(b=0)))\n"
    "note(log, forward(1) + forward(1, skip=1))\nnote(log, 1 if dict(x=1, y=n) == dict(y=2, x=1) else 0)",
    "carried dict": "d = dict(x=1, y=n)\nfor i in range(3):\n    d = dict(x=d['y'], y=d['x'] + d['y'])\n"
    "note(log, d['y'])",
    "closures that meet": """
        def adder(a, b):
            return lambda x, y=b: x + a * y + n
        f = adder(1, 2) if n > 1 else adder(n + 3, 4)
        for i in range(3):
            note(log, f(i))
            f = adder(f(0, 1), i)
        note(log, f(0))""",
    "square targets": "[a, [b, *c]], [d] = (1, (2, n, 4)), (5,)\nnote(log, a + b + c[0] * d)",
    "constant after a loop": "k = 0\nwhile True:\n    k = 1\n    if n:\n        break\n    note(log, 3)\n    break\n"
    "note(log, (7, 8)[k])",
    "different at each exit": "k = 0\nwhile n > k:\n    k = 1\n    break\nnote(log, k)",
    "setitem": "guard = Guard(log, n)\nguard[3], x = guard.twice, 1",
}


def in_python(body, n):
    log = []
    text = MANAGERS.replace("struct ", "@dataclass\nclass ") + f"def k(log, n):\n{body}"
    scope = {"contextmanager": contextlib.contextmanager, "note": list.append}
    exec(f"from dataclasses import dataclass\n{text}", scope)
    scope["k"](log, n)
    return log


def load(device, body):
    return device.load(NOTE + MANAGERS.replace(": object", "") + f"kernel k(log, n):\n{body}\n")


def indented(body):
    return textwrap.indent(textwrap.dedent(body), "    ")


@pytest.mark.parametrize("name", BODIES)
def test_as_in_python(device, name):
    body = indented(BODIES[name])
    module = load(device, body)
    for n in (0, 2, 9):
        log = np.zeros(64, np.int32)
        module.k(log, n)
        assert log[1 : log[0] + 1].tolist() == in_python(body, n)


def test_a_failed_assert_ends_the_context_too(device):
    log = np.zeros(8, np.int32)
    with pytest.raises(TileError, match="too small"):
        load(device, "    with span(log, 5):\n        assert n > 1, 'too small'").k(log, 0)
    assert log[:3].tolist() == [1, 5, 0]


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("with log:\n    pass", "takes the call of a @contextmanager"),
        ("def f():\n    yield\nf()", "in a @contextmanager"),
        ("@contextmanager\ndef f():\n    pass\nwith f():\n    pass", "reaches no 'yield'"),
        ("@contextmanager\ndef f():\n    yield\n    yield\nwith f():\n    pass", "reached once"),
        ("@contextmanager\ndef f():\n    if n:\n        yield\nwith f():\n    pass", "must be constant"),
        ("@contextmanager\ndef f():\n    if n:\n        return\n    yield\nwith f():\n    pass", "cannot return"),
        (
            "v = 0\n@contextmanager\ndef f():\n    yield\n    note(log, v)\n"
            "with f():\n    if n:\n        v = 1\n        return",
            "'v' cannot be read while a context ends",
        ),
        ("keywords(1, c=1, **dict(c=2))", "'c' is given twice"),
        ("keywords(**(1, 2))", "takes a dict"),
        ("dict(a=1)['b']", "has no key 'b'"),
        ("log[0] = 1", "store or scatter"),
        ("if log.ndim == 1:\n    raise static_exception(ValueError(f'rank {log.ndim}'))", "ValueError: rank 1"),
        ("raise static_exception('just text')", "error: just text"),
    ],
)
def test_refused(device, body, message):
    with pytest.raises(TileError, match=message):
        load(device, indented(body)).k(np.zeros(8, np.int32), 1)


def test_tiled_views_are_carried(run):
    x, y = np.arange(6, dtype=np.int32), np.zeros(6, np.int32)
    body = """
        source, target = x.tiled_view(4), y.tiled_view(4)
        for i in range(n):
            for part in range(source.num_tiles(0)):
                target.store(part, source.load(part) * 2)
            source, target = target, source"""
    run(body, x=x, y=y, n=3)
    assert (x.tolist(), y.tolist()) == ([0, 4, 8, 12, 16, 20], [0, 8, 16, 24, 32, 40])


def test_text_is_joined(device, run):
    top = (
        "struct Pair:\n    a\n    b\n    def __repr__(self): return '<' + ' | '.join((str(self.a), repr(self.b))) + '>'"
    )
    run("print(Pair(n, 'b'), dict(n=n), ('a', Pair(1, \"it's\"), f'{n}'))", top=top, n=3)
    assert device.printed() == """<3 | 'b'> {'n': 3} ('a', <1 | "it's">, '3')\n"""
