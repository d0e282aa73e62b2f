"""Runs a cuTile program, in which `import cuda.tile` gives tilec.cutile."""

import argparse
import os
import runpy
import sys

from tilec import cutile


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tilec.cutile", description=__doc__, allow_abbrev=False)
    parser.add_argument("-g", action="store_true", help="give kernels line tables")
    parser.add_argument("--checked", action="store_true", help="check unchecked accesses and promises as kernels run")
    parser.add_argument("-m", action="store_true", help="the script is a module's name, such as pytest")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="SCRIPT ...", help="with its arguments")
    options = parser.parse_args()
    if not options.command:
        parser.error("name a script")
    script = options.command[0]
    if not options.m and not os.path.exists(script):
        parser.error(f"there is no file {script}")
    cutile.configure(line_info=options.g, checked=options.checked)
    cutile.install()
    sys.argv = options.command
    if options.m:
        runpy.run_module(script, run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = os.path.dirname(os.path.realpath(script))
        runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
