"""Includes run one way, as the table in docs/architecture.md has them."""

import re
from collections import Counter
from graphlib import TopologicalSorter

# What each part may include, beside itself and whatever those may. A part is a folder, or some files of one.
USES = {
    "base/": [],
    "lang/": ["base/"],
    "compiler/ir/": ["lang/"],
    "compiler/target.": [],
    "compiler/code.h": ["lang/", "compiler/target."],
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
    "compiler/gpu/hw/operands.h": ["compiler/code.h", "compiler/ir/"],
    "compiler/gpu/hw/emulator_abi.h": ["compiler/gpu/hw/operands.h"],
    "compiler/gpu/hw/": ["compiler/gpu/hw/emulator_abi.h", "compiler/llvm/"],
    "compiler/gpu/layout/": ["compiler/gpu/survey.", "compiler/gpu/hw/operands.h"],
    "compiler/gpu/survey.": ["compiler/gpu/layout/swizzle.", "compiler/opt/"],
    "compiler/gpu/layout/swizzle.": ["compiler/gpu/layout/layout.", "compiler/gpu/hw/operands.h"],
    "compiler/gpu/layout/layout.": ["compiler/opt/"],
    "compiler/gpu/resources.": ["compiler/gpu/layout/"],
    "compiler/gpu/rewrite/": ["compiler/gpu/resources."],
    "compiler/gpu/lower/": ["compiler/gpu/resources."],
    "compiler/gpu/emit/": ["compiler/gpu/resources.", "compiler/gpu/hw/"],
    "compiler/gpu/sync/": ["compiler/gpu/lower/"],
    "compiler/gpu/": ["compiler/gpu/rewrite/", "compiler/gpu/sync/", "compiler/gpu/emit/"],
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
    "tools/editor/editor.h": ["tools/"],
    "tools/tilec.c": ["tools/editor/editor.h"],
    "tools/editor/": ["tools/editor/editor.h", "compiler/spec/"],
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
            if (name.startswith("llvm") and not path.startswith(WITH_LLVM)) or name == "cuda.h":
                faults.append(f"{path} needs {name}")
    assert len(files) > 100 and not faults, "\n".join(faults)


def test_no_folder_grows_past_twenty_files(tree):
    sizes = Counter(file.parent for top in ("compiler", "runtime") for file in (tree.source / top).rglob("*.c"))
    assert len(sizes) > 10 and not [folder for folder, size in sizes.items() if size > 20]


def test_the_emitters_files_call_each_other_in_no_circle(tree):
    texts = {file.name: file.read_text() for file in (tree.source / "compiler/gpu/emit").glob("*.c")}
    homes = {
        name: file for file, text in texts.items() for name in re.findall(r"^(?!static)\w[\w *]*?(\w+)\(", text, re.M)
    }
    calls = {
        file: {homes[word] for word in re.findall(r"\w+", text) if word in homes} - {file}
        for file, text in texts.items()
    }
    order = list(TopologicalSorter(calls).static_order())  # raises CycleError
    assert len(homes) > 30 and order[-1] == "kernel.c"
