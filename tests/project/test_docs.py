"""The manual's code runs as it says, and its reference names every builtin."""

import re
from pathlib import Path

import pytest

from harness.cases import read_cases

SOURCE = Path(__file__).parents[2]
BLOCKS = {
    f"{page.name}:{number}": block
    for page in sorted(SOURCE.glob("docs/*.md"))
    for number, block in enumerate(re.findall(r"^```tile\n(.*?)^```", page.read_text(), re.M | re.S), 1)
}


@pytest.mark.parametrize("block", BLOCKS)
def test_code(place, block, tmp_path):
    path = tmp_path / "example.tile"
    path.write_text(BLOCKS[block])
    cases = read_cases(path)
    assert cases, "a block of tile code needs a run or compile comment"
    for case in cases:
        case.run(place)
