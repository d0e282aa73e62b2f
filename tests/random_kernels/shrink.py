"""Makes a failing case small, by dropping and simplifying lines for as long as it fails in the same way."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from random_kernels.case import Case, Line
from random_kernels.tiles import Unspecified

TIME_LIMIT = 60


def variants(lines: tuple[Line, ...], at: int) -> Iterator[tuple[Line, ...]]:
    line, end = lines[at], at + 1
    while end < len(lines) and lines[end].depth > line.depth:
        end += 1
    if not line.required:
        yield lines[:at] + lines[end:]
    unindented = tuple(replace(inner, depth=inner.depth - 1) for inner in lines[at + 1 : end])
    for text in line.simpler:
        yield (*lines[:at], Line(line.depth, text), *unindented, *lines[end:])


def kind_of(failure: str) -> str:
    return re.sub(r"\d+", "", failure.split("\n")[0])


def shrink(case: Case, message: str, failure: Callable[[Case], str | None]) -> tuple[Case, str]:
    """`message` is how `case` failed. Gives the same for the small case."""
    deadline = time.monotonic() + TIME_LIMIT * (not message.startswith("hang"))

    def fails_alike(candidate: Case) -> bool:
        nonlocal message
        try:
            found = failure(candidate) if time.monotonic() < deadline else None
        except (NameError, SyntaxError, Unspecified):
            return False
        if not found or kind_of(found) != kind_of(message):
            return False
        message = found
        return True

    while True:
        before = case
        for at in reversed(range(len(case.lines))):
            candidates = (replace(case, lines=lines) for lines in variants(case.lines, at))
            case = next(filter(fails_alike, candidates), case)
        for change in ({"hints": ""}, {"grid": (1, 1, 1)}):
            simpler = replace(case, **change)
            case = simpler if simpler != case and fails_alike(simpler) else case
        if case == before:
            return case, message
