"""Teaches pytest our kinds of test, and gives the fixtures."""

import functools
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from harness.cases import read_cases
from harness.devices import HOST, Place, parse_devices, places
from harness.ir import IrCase, read_ir_cases
from harness.kernels import Device, open_device
from harness.sanitizers import prepare_for_programs
from harness.tools import Result, run_program, stop_tool_server
from harness.tree import SOURCE, Tree

EXIT_SKIPPED = 77
CASE_FOLDERS = (SOURCE / "tests/language", SOURCE / "examples")


class PlacedTest(pytest.Item):
    """Something to run on one device, or on none."""

    def __init__(self, *, place: Place, action: Callable[[Place], None], **arguments: Any) -> None:
        super().__init__(**arguments)
        self.place, self.action = place, action

    def runtest(self) -> None:
        self.action(self.place)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.name} {self.name}"


class LanguageFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            cases = read_cases(self.path)
        except ValueError as error:
            raise self.CollectError(f"{self.path}: {error}") from None
        if not cases and self.path.is_relative_to(SOURCE / "tests"):
            raise self.CollectError(f"{self.path}: no run or compile comment; files to import go in modules/")
        for case in cases:
            for place in places() if case.tool == "tilerun" else [HOST]:
                if place == HOST or case.devices is None or place.is_among(case.devices):
                    yield PlacedTest.from_parent(self, name=f"line{case.line}[{place}]", place=place, action=case.run)


class IrFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        for case in read_ir_cases(self.path):
            action = functools.partial(self.run, case)
            yield PlacedTest.from_parent(self, name=f"line{case.line}", place=HOST, action=action)

    def run(self, case: IrCase, _: Place) -> None:
        case.run()


class CheckProgram(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        for place in places() if self.path.parent.name == "api" else [HOST]:
            yield PlacedTest.from_parent(self, name=f"main[{place}]", place=place, action=self.run)

    def run(self, place: Place) -> None:
        program = Tree.from_environment().programs / self.path.relative_to(SOURCE).with_suffix("")
        if not program.exists():
            pytest.fail(f"{program} is not built: add it to check_PROGRAMS, and make check", pytrace=False)
        with tempfile.TemporaryDirectory() as cache:
            env = {"TILE_CACHE_DIR": cache}
            if place != HOST:
                env |= {"TILE_DEVICE": place.kind, "TILE_TEST_TARGET": place.target}
            if place.kind == "cuda":
                env["CK_FORK"] = "no"  # or each test would make a context
            result = run_program(program, cwd=SOURCE, env=env)
        if result.status == EXIT_SKIPPED:
            pytest.skip((result.out + result.err).strip())
        if result.status:
            pytest.fail(f"{program}: exit status {result.status}\n{result.out}{result.err}", pytrace=False)


def seed_range(text: str) -> range:
    first, _, end = text.partition(":")
    return range(int(first), int(end) if end else int(first) + 1)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--seeds", type=seed_range, default=range(24), help="random kernels to run: SEED or FIRST:END")
    parser.addoption("--constants-in-turn", action="store_true", help="one device in three gets scalars as Constants")
    parser.addoption("--save-failures", type=Path, help="a folder for random kernels that fail, shrunk")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix == ".tile" and any(map(file_path.is_relative_to, CASE_FOLDERS)):
        return LanguageFile.from_parent(parent, path=file_path)
    if file_path.match("tests/passes/*.ir"):
        return IrFile.from_parent(parent, path=file_path)
    if file_path.match("tests/*/test_*.c"):
        return CheckProgram.from_parent(parent, path=file_path)
    return None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "place" in metafunc.fixturenames:
        limits = [parse_devices(" ".join(mark.args)) for mark in metafunc.definition.iter_markers("devices")]
        candidates = places([name for limit in limits for name in limit])
        metafunc.parametrize("place", [place for place in candidates if all(map(place.is_among, limits))], ids=str)


def place_of(item: pytest.Item) -> Place:
    if isinstance(item, PlacedTest):
        return item.place
    place: Place = item.callspec.params.get("place", HOST) if hasattr(item, "callspec") else HOST
    return place


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if chosen := os.environ.get("TILE_TEST_DEVICES"):
        items[:] = [item for item in items if place_of(item).is_among(chosen.split())]


def pytest_collection_finish() -> None:
    """Only a process that runs tests gets here; one that starts workers keeps Python's environment for them."""
    prepare_for_programs()


def pytest_runtest_setup(item: pytest.Item) -> None:
    if reason := place_of(item).why_absent():
        pytest.skip(reason)


def pytest_runtest_teardown(nextitem: pytest.Item | None) -> None:
    """A sanitizer reports leaks as the server ends."""
    if nextitem is None and (result := stop_tool_server()) and result.status:
        pytest.fail(f"tests/toolserver: exit status {result.status}\n{result.err}", pytrace=False)


def pytest_unconfigure(config: pytest.Config) -> None:
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        passed, failed, errors, skipped = (
            len(reporter.stats.get(outcome, [])) for outcome in ("passed", "failed", "error", "skipped")
        )
        reporter.write_line(f"{passed} passed, {failed + errors} failed, {skipped} skipped")


@pytest.fixture(scope="session")
def tree() -> Tree:
    return Tree.from_environment()


@pytest.fixture
def tilerun(tree: Tree) -> Callable[..., Result]:
    return functools.partial(run_program, tree.bin / "tilerun")


@pytest.fixture
def tilec(tree: Tree) -> Callable[..., Result]:
    return functools.partial(run_program, tree.bin / "tilec")


@pytest.fixture
def device(place: Place) -> Iterator[Device]:
    device = open_device(place)
    yield device
    device.free_modules()
