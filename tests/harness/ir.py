"""Runs tests/iropt, and the cases of an .ir file: see tests/README.md."""

import functools
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from harness.tools import TIME_LIMIT, Result, decode_output
from harness.tree import Tree


def iropt(text: str, *arguments: str) -> Result:
    program = Tree.from_environment().programs / "tests/iropt"
    done = subprocess.run([program, *arguments], input=text.encode(), capture_output=True, timeout=TIME_LIMIT)
    return Result(done.returncode, decode_output(done.stdout), decode_output(done.stderr))


@functools.cache
def passes() -> dict[str, str]:
    """In order, each with its kind: shared, rewrite, lowering or optional."""
    return dict(re.findall(r"(\w+) (\w+)", iropt("", "--list").out))


def dumps(text: str) -> list[tuple[str, str]]:
    """The output of `--emit passes`, as each pass's name and the IR after it."""
    return re.findall(r"^# after (.*)\n((?:[^#].*\n)+)", text, re.MULTILINE)


def search(pattern: str, line: str, names: dict[str, str]) -> dict[str, str] | None:
    """`names` with those that the match adds."""
    parts, fresh = [], set()
    for part in re.split(r"(\.\.\.|\$\w+)", pattern):
        if part.startswith("$") and part[1:] not in names:
            parts.append(rf"(?P={part[1:]})\b" if part in fresh else rf"(?P<{part[1:]}>%\w+)\b")
            fresh.add(part)
        elif part.startswith("$"):
            parts.append(names[part[1:]] + r"\b")
        else:
            parts.append(".*" if part == "..." else re.escape(part))
    edges = (r"(?<!\w)" * pattern[0].isalnum(), r"(?!\w)" * pattern[-1].isalnum())
    match = re.search("".join(parts).join(edges), line)
    return names | match.groupdict() if match else None


@dataclass
class IrCase:
    path: Path
    line: int
    arguments: list[str]
    text: str = ""
    checks: list[tuple[str, str]] = field(default_factory=list)

    def run(self) -> None:
        result = iropt(self.text, *self.arguments)
        if complaint := self.complaint(result):
            shown = f"$ iropt {' '.join(self.arguments)}\n{result.out}{result.err}"
            pytest.fail(f"{self.path}:{self.line}: {complaint}\n{shown}", pytrace=False)

    def complaint(self, result: Result) -> str | None:
        if not self.checks:
            return "the case checks nothing"
        kind, pattern = self.checks[0]
        if result.status != (kind == "error"):
            return f"exit status {result.status}"
        if kind == "error":
            return None if search(pattern, result.err, {}) is not None else f"the error is not: {pattern}"
        if kind == "unchanged":
            return None if result.out == iropt(self.text, *self.arguments[:-1]).out else "the last pass changed it"
        if iropt(result.out, self.arguments[0]).out != result.out:
            return "the output does not read back"
        return self.mismatch(result.out.splitlines())

    def mismatch(self, lines: list[str]) -> str | None:
        names: dict[str, str] = {}
        banned, start = [], 0
        for kind, pattern in [*self.checks, ("end", "")]:
            if kind == "not":
                banned.append(pattern)
                continue
            at = len(lines)
            if kind != "end":
                for at in range(start, min(start + 1, len(lines)) if kind == "next" else len(lines)):
                    if (more := search(pattern, lines[at], names)) is not None:
                        names = more
                        break
                else:
                    return f"not met, after line {start} of the output: {kind}: {pattern}"
            for unwanted in banned:
                if any(search(unwanted, line, names) is not None for line in lines[start:at]):
                    return f"not met, after line {start} of the output: not: {unwanted}"
            banned, start = [], at + 1
        return None


def read_ir_cases(path: Path) -> list[IrCase]:
    cases: list[IrCase] = []
    macros: dict[str, str] = {}
    arguments: list[str] = []
    for number, written in enumerate(path.read_text().splitlines(), 1):
        line = re.sub(r"@(\w+)", lambda name: macros[name[1]], written)
        directive = re.fullmatch(r"# (\w+): (.+)|# (unchanged)", line)
        if not directive:
            if line and not line.startswith("#"):
                cases[-1].text += line + "\n"
            continue
        kind, text = directive[1] or directive[3], directive[2]
        if kind == "let":
            name, macros[name] = text.split(" = ", 1)
        elif kind == "run":
            arguments = text.split()
        elif kind == "case":
            cases.append(IrCase(path, number, arguments))
        elif kind in ("check", "next", "not", "error", "unchanged"):
            cases[-1].checks.append((kind, text))
        else:
            raise ValueError(f"{path}:{number}: there is no comment '{kind}:'")
    return cases
