"""Sets up the environment that every test inherits, and starts pytest in it."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.devices import parse_devices
from harness.sanitizers import preloaded
from harness.tree import SOURCE


def parse_options() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser("tests/run", epilog="Files, folders and other options go to pytest.")
    parser.allow_abbrev = False
    parser.add_argument("--devices", type=parse_devices, default=[], help="such as cpu,emu:sm_80,cuda,host")
    parser.add_argument("--build", type=Path, default=SOURCE / "build", help="the build folder to test")
    parser.add_argument("--prefix", type=Path, help="an installed tree to test instead")
    parser.add_argument("-j", "--jobs", type=int, help="how many processes")
    parser.add_argument("--no-ptxas", action="store_true", help="do not assemble PTX")
    return parser.parse_known_args()


def prepend_path(name: str, folder: Path) -> None:
    os.environ[name] = os.pathsep.join(filter(None, [str(folder), os.environ.get(name)]))


def main() -> int:
    options, rest = parse_options()
    for name in [name for name in os.environ if name.startswith("TILE_") and name != "TILE_LIBDEVICE"]:
        del os.environ[name]
    if options.prefix:
        os.environ["TILE_TEST_PREFIX"] = str(options.prefix.resolve())
        prepend_path("LD_LIBRARY_PATH", options.prefix.resolve() / "lib")
    else:
        os.environ["TILE_TEST_BUILD"] = str(options.build.resolve())
    if options.no_ptxas:
        os.environ["TILE_TEST_NO_PTXAS"] = "1"
    os.environ["TILE_TEST_DEVICES"] = " ".join(options.devices)
    os.environ |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1", "OPENBLAS_NUM_THREADS": "1"}
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or JAX takes most of a GPU that all the workers share
    os.environ |= preloaded()

    named = [Path(word.split("::")[0]) for word in rest]
    paths = [path for path in named if path.exists() and (len(path.parts) > 1 or path.suffix or path.is_dir())]
    jobs = options.jobs or (1 if len(paths) == 1 and paths[0].is_file() else len(os.sched_getaffinity(0)))
    command = [sys.executable, "-m", "pytest", "-c", str(SOURCE / "tests/pytest.ini"), f"--rootdir={SOURCE}"]
    command += [f"--numprocesses={jobs if jobs > 1 else 0}", "--max-worker-restart=50", *rest]
    if not paths:
        command += [str(SOURCE / "tests"), str(SOURCE / "examples")]
    with tempfile.TemporaryDirectory(prefix="tile-tests-") as scratch:
        os.environ["TILE_CACHE_DIR"] = f"{scratch}/cache"
        return subprocess.call([*command, f"--basetemp={scratch}/tests"])


if __name__ == "__main__":
    sys.exit(main())
