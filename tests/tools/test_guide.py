"""The commands that the documents show give what they show."""

import os
import re
import subprocess

import pytest

from harness.tree import SOURCE

PAGES = [
    page for page in [*SOURCE.glob("*.md"), *sorted(SOURCE.glob("docs/**/*.md"))] if "```console" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_console_blocks(tree, tmp_path, page):
    """A line of "..." stands for any lines. Commands see examples/, and each block that starts with a file's name."""
    for text, name in re.findall(r"^```\n(# (\w+\.tile)\n.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        (tmp_path / name).write_text(text)
    (tmp_path / "examples").symlink_to(SOURCE / "examples")
    env = {**os.environ, "PATH": f"{tree.bin}:{os.environ['PATH']}"}
    blocks = "".join(re.findall(r"^```console\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))
    for command, output in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", blocks, re.MULTILINE):
        done = subprocess.run(command, shell=True, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        pattern = "".join(r"(?:.*\n)*" if line == "..." else re.escape(line + "\n") for line in output.splitlines())
        assert re.fullmatch(pattern, done.stdout), f"$ {command}\n{done.stdout}"
        assert done.returncode == int("error: " in output), f"$ {command}\n{done.stdout}"
