"""Builds the code generator with one fault in it, to show that random kernels find such faults."""

import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.tools import run_program
from harness.tree import SOURCE

PLUGIN = ".libs/tile-codegen.so"


def make_expands(build: Path, text: str) -> list[str]:
    command = ["make", "-s", "--no-print-directory", "-o", "Makefile", f"--eval=expansion: ; @:$(info {text})"]
    alone = os.environ | {"MAKEFLAGS": "", "MAKELEVEL": "0"}  # an outer make's flags would add to the output
    return shlex.split(subprocess.check_output([*command, "expansion"], cwd=build, env=alone, text=True))


def behind_libtool(name: str) -> str:
    """The object or archive that a .lo or .la file stands for."""
    path = Path(name)
    return str(path.parent / ".libs" / path.with_suffix({".lo": ".o", ".la": ".a"}[path.suffix]).name)


@dataclass(frozen=True)
class Mutant:
    file: str
    old: str
    new: str

    def source(self) -> str:
        text = (SOURCE / self.file).read_text()
        if text.count(self.old) != 1:
            raise ValueError(f"{self.file} no longer has exactly one {self.old!r}: bring this mutant up to date")
        return text.replace(self.old, self.new)

    def build(self, build: Path, folder: Path) -> None:
        """Makes `folder` a build tree, as far as libtile can tell. The patched file shadows its archived object."""
        (folder / ".libs").mkdir()
        shutil.copy(build / ".libs/libtile.so", folder / ".libs")
        (folder / "tile-stdlib").symlink_to(build / "tile-stdlib")
        (folder / "mutant.c").write_text(self.source())
        parts = map(behind_libtool, make_expands(build, "$(tile_codegen_la_OBJECTS) $(tile_codegen_la_LIBADD)"))
        notes = (build / "tile-codegen.la").read_text().splitlines()
        libraries = next(shlex.split(line)[0].split("=", 1)[1] for line in notes if line.startswith("dependency_libs"))
        command = [*make_expands(build, "$(COMPILE) $(LDFLAGS)"), "-w", "-O0", "-fPIC", "-shared", "-Wl,-z,nodelete"]
        command += [f"{folder}/mutant.c", "-Wl,--start-group", *parts, "-Wl,--end-group"]
        command += [f"-Wl,-rpath,{word[2:]}" if word.startswith("-R") else word for word in libraries.split()]
        result = run_program(*command, "-o", folder / PLUGIN, cwd=build, env={"LD_PRELOAD": ""})
        if result.status:
            raise ValueError(f"the mutant of {self.file} does not build:\n{result.err}")


# The verifier shares these rules with the passes, so only a run can show their lack.
MUTANTS = {
    "no barrier in a change of layout": Mutant(
        "compiler/gpu/sync/hazards.c", "if (a->buffer)\n", "if (a->buffer) return 0; else if (0)\n"
    ),
    "no barrier between accesses": Mutant(
        "compiler/gpu/sync/hazards.c", "!accesses_are_disjoint(a->op, b->op)", "false"
    ),
    "wrong swizzle": Mutant(
        "compiler/gpu/layout/swizzle.c", "/ BANK_ROW_BYTES % chunks", "/ BANK_ROW_BYTES / 2 % chunks"
    ),
    "no bounds check on stores": Mutant(
        "compiler/gpu/emit/accessor.c",
        "if (!(a->op->as.access.checked & bit(axis->view_axis)) && !axis->end)",
        "if (a->op->code == IR_STORE || (!(a->op->as.access.checked & bit(axis->view_axis)) && !axis->end))",
    ),
}

# Each takes away something that the memory model needs, which the emulator must report.
FENCES, ORDERS = "compiler/gpu/sync/place_fences.c", "compiler/gpu/lower/resolve_orders.c"
PROTECTIONS = {
    "the fence before a stage's release": Mutant(FENCES, "return op->code == IR_STAGE_RELEASE &&", "return false &&"),
    "plain loads before a release": Mutant(ORDERS, " && !is_ordered;", ";"),
    "the barrier before a release": Mutant(FENCES, "if (!ir_has_effect(op, FX_RELEASE))", "if (true)"),
    "an unused acquire": Mutant(ORDERS, "->acquires = true;", "->acquires = is_observed(s, op);"),
    "the producer's wait for an acquire": Mutant(
        "compiler/gpu/lower/specialize_warps.c", "&& follows_acquires;", "&& false;"
    ),
    "the producer's fence after an acquire": Mutant(
        "compiler/gpu/emit/sync.c", "HW_FENCE_GLOBAL_PROXY", "HW_COPY_COMMIT"
    ),
    "the queue of blocks": Mutant("compiler/gpu/rewrite/queue.c", "!may_wait(kernel)", "true"),
}
