"""Where the things under test are: in a build folder, or installed under a prefix."""

import os
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Tree:
    bin: Path
    library: Path
    include: Path
    programs: Path  # the folder that holds tests/unit/ and the other test programs
    build: Path | None
    source: Path = SOURCE

    @staticmethod
    def from_environment() -> "Tree":
        if "TILE_TEST_PREFIX" in os.environ:
            prefix = Path(os.environ["TILE_TEST_PREFIX"])
            return Tree(prefix / "bin", prefix / "lib/libtile.so", prefix / "include", prefix / "libexec/tilec", None)
        build = Path(os.environ["TILE_TEST_BUILD"])
        return Tree(build, build / ".libs/libtile.so", SOURCE / "runtime", build, build)
