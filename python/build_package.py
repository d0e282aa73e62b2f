"""Builds the tilec package against an installed libtile, with nothing but a C compiler.

python3 python/build_package.py --prefix /opt/tile FOLDER    # then put FOLDER on PYTHONPATH
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

HERE = Path(__file__).resolve().parent


def compile_extension(include: Path, library: Path, output: Path, run_path: str | None = None) -> None:
    """`include` has tile.h and `library` has libtile, which is looked for there too unless `run_path` is given."""
    command = shlex.split(os.environ.get("CC", "cc"))
    command += ["-std=c11", "-O2", "-Wall", "-Wextra", "-shared", "-fPIC", "-fno-plt", "-fvisibility=hidden"]
    command += shlex.split(os.environ.get("CFLAGS", ""))
    command += ["-isystem", sysconfig.get_path("include"), "-I", str(include), "-o", str(output)]
    command += map(str, sorted((HERE / "native").glob("*.c")))
    command += ["-L", str(library), "-ltile", "-Xlinker", "-rpath", "-Xlinker", run_path or str(library.resolve())]
    subprocess.run(command + shlex.split(os.environ.get("LDFLAGS", "")), check=True)


def build_package(include: Path, library: Path, folder: Path) -> None:
    package = folder / "tilec"
    shutil.copytree(HERE / "tilec", package, dirs_exist_ok=True, copy_function=shutil.copyfile)
    package.chmod(0o755)  # the source tree may be read-only
    compile_extension(include, library, package / f"_native{sysconfig.get_config_var('EXT_SUFFIX')}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--prefix", type=Path, required=True, help="where tilec is installed")
    parser.add_argument("folder", type=Path, help="gets the package")
    options = parser.parse_args()
    build_package(options.prefix / "include", options.prefix / "lib", options.folder)


if __name__ == "__main__":
    main()
