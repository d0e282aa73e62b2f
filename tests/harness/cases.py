"""The cases that the comments of a .tile file describe."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

import pytest

from harness.devices import Place, parse_devices
from harness.ptxas import assemble_each, find_ptxas, lacks_libdevice
from harness.tools import Result, run_tool

TOOLS = {"run": "tilerun", "compile": "tilec"}
CHECKS = {"error", "output", "contains", "lacks", "matches", "count", "stderr"}
DIRECTIVES = {*TOOLS, *CHECKS, "expect", "devices"}
# tilerun's own options, which tilec is not given.
RUN_OPTIONS = {"--grid", "--print", "--save", "--expect", "--rtol", "--atol", "--compare", "--repeat", "--seed"}
RUN_FLAGS = {"--stats", "--bench", "--tune"}


@dataclass(frozen=True)
class Directive:
    line: int
    name: str
    text: str


@dataclass
class Case:
    path: Path
    line: int
    tool: str
    arguments: list[str]
    devices: list[str] | None
    checks: list[Directive] = field(default_factory=list)

    def run(self, place: Place) -> None:
        command = [self.tool, self.path.name, *self.arguments, *(place.options() if self.tool == "tilerun" else [])]
        result = run_tool(self.path.parent, *command)
        if lacks_libdevice(result.err):
            pytest.skip("GPU math needs libdevice, from a CUDA toolkit")
        complaint = self.complaint(result)
        if complaint:
            self.fail(complaint, command, result)
        if result.status == 0 and self.tool == "tilec" and re.search(r"^\.target ", result.out, re.MULTILINE):
            assemble_each(result.out)
        elif result.status == 0 and place.kind == "emu" and find_ptxas():
            self.assemble_instance(place.target)

    def assemble_instance(self, target: str) -> None:
        command = ["tilec", self.path.name, *without_run_options(self.arguments), "--target", target]
        result = run_tool(self.path.parent, *command)
        if result.status == 0:
            assemble_each(result.out)
        elif not lacks_libdevice(result.err):
            self.fail("it ran on the emulator, but gives no PTX", command, result)

    def fail(self, complaint: str, command: list[str], result: Result) -> NoReturn:
        shown = f"$ cd {self.path.parent} && {shlex.join(command)}\n{result.out[:4000]}{result.err[:8000]}"
        pytest.fail(f"{self.path}:{self.line}: {complaint}\n{shown}", pytrace=False)

    def complaint(self, result: Result) -> str | None:
        status = int(any(check.name == "error" for check in self.checks))
        if result.status != status:
            return f"exit status {result.status}, not {status}"
        lines = iter(result.out.splitlines())
        for check in self.checks:
            if not self.holds(check, result, lines):
                return f"not met, at line {check.line}: {check.name}: {check.text}"
        return None

    def holds(self, check: Directive, result: Result, lines_left: Iterator[str]) -> bool:
        match check.name:
            case "error":
                return self.error_text(check) in result.err
            case "stderr":
                return check.text in result.err
            case "output":
                return any(line.strip() == check.text for line in lines_left)
            case "contains":
                return check.text in result.out
            case "lacks":
                return bool(result.out) and check.text not in result.out
            case "matches":
                return bool(re.search(check.text, result.out, re.MULTILINE))
            case _:
                count, text = check.text.split(maxsplit=1)
                return result.out.count(text) == int(count)

    def error_text(self, check: Directive) -> str:
        located = re.fullmatch(r"([+-]?)(\d+):(\d+): ?(.*)", check.text)
        if not located:
            return check.text
        sign, line, column, message = located.groups()
        return f"{self.path.name}:{int(sign + line) + (check.line if sign else 0)}:{column}: error: {message}"


def without_run_options(arguments: list[str]) -> Iterator[str]:
    words = iter(arguments)
    for word in words:
        if word in RUN_OPTIONS:
            next(words)
        elif word.split("=")[0] not in RUN_OPTIONS | RUN_FLAGS:
            yield word


def read_directives(path: Path) -> Iterator[Directive]:
    lines = enumerate(path.read_text(encoding="utf-8-sig", errors="replace").split("\n"), 1)
    previous_end = -1
    for number, line in lines:
        found = re.fullmatch(r"\s*# ([a-z]+):\s+(.*?)\s*", line)
        if not found:
            continue
        name, text = found.groups()
        if name not in DIRECTIVES:
            if previous_end == number - 1:
                raise ValueError(f"line {number}: {name!r} is not one of {sorted(DIRECTIVES)}")
            continue
        previous_end = number
        while text.endswith("\\"):
            previous_end, line = next(lines)
            text = text[:-1] + line.strip().removeprefix("#").lstrip()
        yield Directive(number, name, text)


def read_cases(path: Path) -> list[Case]:
    cases: list[Case] = []
    devices = None
    for directive in read_directives(path):
        if directive.name in TOOLS:
            cases.append(Case(path, directive.line, TOOLS[directive.name], shlex.split(directive.text), devices))
        elif directive.name == "devices" and not cases:
            devices = parse_devices(directive.text)
        elif not cases:
            raise ValueError(f"line {directive.line}: {directive.name!r} comes before any run or compile")
        elif directive.name == "devices":
            cases[-1].devices = parse_devices(directive.text)
        elif directive.name == "expect":
            cases[-1].arguments += ["--expect", re.sub(r"\s*=\s*", "=", directive.text, count=1)]
        else:
            cases[-1].checks.append(directive)
    for case in cases:
        if not case.checks and not any(word.startswith(("--expect", "--compare")) for word in case.arguments):
            raise ValueError(f"line {case.line}: the case checks nothing")
    return cases
