"""A Python function's text for the parser. Its body keeps its lines and columns, so that messages point into the
user's file. Only the heading is written anew, and what Python is to evaluate is blanked out."""

from __future__ import annotations

import ast
import functools
import inspect
import itertools
import linecache
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType

from tilec.cutile._errors import TileSyntaxError

_FIRST_MARK = 0x4E00  # of a long run of letters


@dataclass(frozen=True)
class Site:
    """A call such as static_eval(...), whose arguments are Python's to evaluate."""

    kind: str
    arguments: list[ast.expr]


def identifier(name: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", name)


@functools.lru_cache(maxsize=4)
def _lambdas(text: str) -> list[ast.Lambda]:
    return [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Lambda)]


def _extent(node: ast.expr | ast.stmt) -> tuple[tuple[int, int], tuple[int, int]]:
    return (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)


def _find_lambda(code: CodeType, lines: list[str]) -> ast.Lambda | None:
    found = [node for node in _lambdas("".join(lines)) if node.lineno == code.co_firstlineno]
    if len(found) > 1 and hasattr(code, "co_positions"):
        spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if a and b and d and (a, c) != (b, d)]
        bodies = [(node, *_extent(node.body)) for node in found]
        inside = [(start, node) for node, start, end in bodies if all(start <= a and b <= end for a, b in spans)]
        return max(inside, key=lambda pair: pair[0])[1] if inside and spans else None
    return found[0] if len(found) == 1 else None


def _find_def(code: CodeType, lines: list[str]) -> ast.FunctionDef | None:
    block = "".join(inspect.getblock(lines[code.co_firstlineno - 1 :]))
    opening = "if 1:\n" if block[:1].isspace() else ""
    tree = ast.parse("\n" * (code.co_firstlineno - 1 - bool(opening)) + opening + block)
    node = next((node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)), None)
    return node if node and node.name == code.co_name else None


def _locals(code: CodeType) -> Iterator[str]:
    yield from (*code.co_varnames, *code.co_cellvars)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _locals(inner)


class Source:
    """`kind_of` is given the names in a callee such as `ct.static_eval`, and says which site it makes, if any."""

    def __init__(self, function: FunctionType, kind_of: Callable[[list[str]], str | None]) -> None:
        code = function.__code__
        self.function, self.file = function, code.co_filename
        self._lines = linecache.getlines(self.file, function.__globals__)
        try:
            node = (_find_lambda if code.co_name == "<lambda>" else _find_def)(code, self._lines)
        except SyntaxError:
            node = None
        if node is None:
            raise TileSyntaxError(
                f"the source of '{code.co_name}' is not at {self.file}:{code.co_firstlineno}; "
                "a function that a kernel uses must be in a file, which has not changed since it was imported"
            )
        self._node, self._kind_of, self._locals = node, kind_of, set(_locals(code))
        self.sites: dict[str, Site] = {}  # by the one letter that replaces the arguments

    def _offset(self, place: tuple[int, int]) -> int:
        """In characters, from the start of the function's first line."""
        line, byte = place
        before = sum(map(len, self._lines[self._node.lineno - 1 : line - 1]))
        return before + len(self._lines[line - 1].encode()[:byte].decode())

    def _site(self, node: ast.AST) -> Site | None:
        if not isinstance(node, ast.Call) or not node.args or node.keywords:
            return None
        path: list[str] = []
        callee = node.func
        while isinstance(callee, ast.Attribute):
            path, callee = [callee.attr, *path], callee.value
        is_named = isinstance(callee, ast.Name) and callee.id not in self._locals
        kind = self._kind_of([callee.id, *path]) if is_named and isinstance(callee, ast.Name) else None
        return Site(kind, node.args) if kind else None

    def _blank_sites(self, node: ast.AST, text: list[str], marks: Iterator[str]) -> None:
        site = self._site(node)
        if site is None or not isinstance(node, ast.Call):
            for child in ast.iter_child_nodes(node):
                self._blank_sites(child, text, marks)
            return
        start, end = text.index("(", self._offset(_extent(node.func)[1])) + 1, self._offset(_extent(node)[1]) - 1
        text[start:end] = [letter if letter == "\n" else " " for letter in text[start:end]]
        mark = text[max(start, self._offset(_extent(node.args[0])[0]))] = next(marks)
        self.sites[mark] = site

    def _heading(self, name_of: Callable[[object], str]) -> str:
        function, syntax = self.function, self._node.args
        positional = [argument.arg for argument in (*syntax.posonlyargs, *syntax.args)]
        defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
        defaults |= function.__kwdefaults__ or {}
        names = positional[:]
        if syntax.posonlyargs:
            names.insert(len(syntax.posonlyargs), "/")
        if syntax.vararg or syntax.kwonlyargs:
            names.append("*" + (syntax.vararg.arg if syntax.vararg else ""))
        names += [argument.arg for argument in syntax.kwonlyargs]
        names += ["**" + syntax.kwarg.arg] if syntax.kwarg else []
        listed = ", ".join(f"{name}={name_of(defaults[name])}" if name in defaults else name for name in names)
        return f"def {identifier(function.__code__.co_name)}({listed}):"

    def text(self, name_of: Callable[[object], str], decorator: str = "") -> str:
        """`name_of` gives a name that stands for a default's value."""
        node = self._node
        letters = list("".join(self._lines[node.lineno - 1 : node.end_lineno]))
        marks = (mark for mark in map(chr, itertools.count(_FIRST_MARK)) if mark not in letters)
        body: list[ast.stmt] | list[ast.expr] = [node.body] if isinstance(node, ast.Lambda) else node.body
        for part in body:
            self._blank_sites(part, letters, marks)
        first = min(_extent(part)[0] for part in [body[0], *getattr(body[0], "decorator_list", [])])
        line_start, start = self._offset((first[0], 0)), self._offset(first)
        before, rest = "".join(letters[line_start:start]), "".join(letters[start : self._offset(_extent(body[-1])[1])])
        heading = f"@{decorator}\n" * bool(decorator) + self._heading(name_of)
        if isinstance(node, ast.Lambda):
            heading, before, rest = heading + " return (", " " * len(before), rest + ")"
        elif before.strip() not in ("", "@"):  # the body follows the colon
            heading, before = heading + " \\", " " * len(before)
        room = first[0] - 2 - heading.count("\n")
        heading = heading + "\n" if first[0] > 1 else heading.removesuffix("\\")
        return "\n" * room + heading + before + rest + "\n"
