"""Faults that users of similar compilers have met, each with its right result."""

import shlex
import textwrap

import pytest

from harness.tools import run_tool


@pytest.fixture
def write(tmp_path):
    def write(source, name="k.tile"):
        (tmp_path / name).write_text(textwrap.dedent(source).lstrip("\n"))

    return write


@pytest.fixture
def run(place, tmp_path):
    """Runs `tilerun k.tile ARGUMENTS` on the device, checks the exit status, and returns the result."""

    def run(arguments, status=0):
        result = run_tool(tmp_path, "tilerun", *place.options(), "k.tile", *shlex.split(arguments))
        assert result.status == status, result.err
        return result

    return run


@pytest.fixture
def run_alone(place, tilerun, tmp_path):
    """The same in a new process, whose disk cache is the folder `cache`. Returns its standard error."""

    def run(arguments, **env):
        env = {"TILE_CACHE_DIR": str(tmp_path / "cache"), **env}
        result = tilerun(*place.options(), "k.tile", "--stats", *shlex.split(arguments), cwd=tmp_path, env=env)
        assert result.status == 0, result.err
        return result.err

    return run
