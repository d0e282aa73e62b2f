"""Includes run one way, as the table in docs/architecture.md has them."""

import re

# What each part may include, beside itself and whatever those may. A part is a folder, or some files of one.
USES = {
    "base/": [],
    "lang/": ["base/"],
    "compiler/ir/": ["lang/"],
    "compiler/code.h": ["lang/"],
    "compiler/stored.": ["compiler/ir/"],
    "compiler/identity.": ["compiler/code.h"],
    "compiler/job.": ["compiler/ir/", "compiler/code.h"],
    "compiler/plugin.h": ["compiler/job."],
    "compiler/spec/signature.h": ["compiler/ir/"],
    "compiler/spec/": ["compiler/spec/signature.h", "compiler/code.h", "runtime/tile.h"],
    "compiler/opt/": ["compiler/job."],
    "compiler/llvm/": ["compiler/plugin.h", "compiler/identity.", "compiler/stored."],
    "compiler/cpu/abi.h": ["compiler/code.h"],
    "compiler/cpu/": ["compiler/cpu/abi.h", "compiler/opt/", "compiler/llvm/", "compiler/spec/signature.h"],
    "compiler/gpu/hw/operands.h": ["compiler/code.h"],
    "compiler/gpu/hw/emulator_abi.h": ["compiler/gpu/hw/operands.h"],
    "compiler/gpu/": ["compiler/gpu/hw/emulator_abi.h", "compiler/opt/", "compiler/llvm/"],
    "compiler/plugin.c": ["compiler/cpu/", "compiler/gpu/"],
    "runtime/tile.h": [],
    "runtime/": [
        "compiler/spec/",
        "compiler/plugin.h",
        "compiler/identity.",
        "compiler/stored.",
        "compiler/cpu/abi.h",
        "compiler/gpu/hw/emulator_abi.h",
    ],
    "tools/": ["runtime/tile.h"],
    "python/": ["runtime/tile.h"],
}
WITH_LLVM = ("compiler/llvm/", "compiler/cpu/", "compiler/gpu/", "compiler/plugin.c")


def part_of(path):
    return max((part for part in USES if path.startswith(part)), key=len)


def reach(part):
    return {part}.union(*map(reach, USES[part]))


def test_includes_run_one_way(tree):
    files = [file for top in {part.split("/")[0] for part in USES} for file in (tree.source / top).rglob("*.[chly]")]
    faults = []
    for file in files:
        path = file.relative_to(tree.source).as_posix()
        for name in re.findall(r'^\s*#\s*include [<"](.*)[>"]', file.read_text(), re.MULTILINE):
            is_ours = "/" in name and (tree.source / name).exists()
            if is_ours and part_of(name) not in reach(part_of(path)):
                faults.append(f"{path} includes {name}")
            if (name.startswith("llvm") and part_of(path) not in WITH_LLVM) or name == "cuda.h":
                faults.append(f"{path} needs {name}")
    assert len(files) > 100 and not faults
