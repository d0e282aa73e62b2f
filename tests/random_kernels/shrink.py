"""Makes a failing case small, by dropping and simplifying lines for as long as it fails in the same way."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from random_kernels.case import Case, Line
from random_kernels.tiles import Unspecified


def variants(lines: tuple[Line, ...], at: int) -> Iterator[tuple[Line, ...]]:
    line, end = lines[at], at + 1
    while end < len(lines) and lines[end].depth > line.depth:
        end += 1
    if not line.required:
        yield lines[:at] + lines[end:]
    unindented = tuple(replace(inner, depth=inner.depth - 1) for inner in lines[at + 1 : end])
    for text in line.simpler:
        yield (*lines[:at], Line(line.depth, text), *unindented, *lines[end:])


def kind_of(failure: str | None) -> str:
    return re.sub(r"\d+", "", (failure or "").split("\n")[0])


def shrink(case: Case, failure: Callable[[Case], str | None]) -> Case:
    kind = kind_of(failure(case))

    def fails_alike(candidate: Case) -> bool:
        try:
            return kind_of(failure(candidate)) == kind
        except (NameError, SyntaxError, Unspecified):
            return False

    while True:
        before = case
        for at in reversed(range(len(case.lines))):
            candidates = (replace(case, lines=lines) for lines in variants(case.lines, at))
            case = next(filter(fails_alike, candidates), case)
        for simpler in (replace(case, hints=""), replace(case, grid=(1, 1, 1))):
            case = simpler if simpler != case and fails_alike(simpler) else case
        if case == before:
            return case
