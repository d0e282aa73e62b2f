"""Source as editors, other systems and the clipboard leave it."""

import codecs
from pathlib import Path

import pytest

from harness.ptxas import assemble

HELPER = 'def größer(v):\n    """Plus one."""\n    return v + \\\n        1\n'
MAIN = """\
# Größen – “quoted” in a comment
from 帮助 import größer

kernel 核(x, λ: Constant[str]):
    if λ == '''naïve
🙂''':

        store(x, 0, größer(load(x,
                                0, 2)))
"""

FORMS = {
    "plain": str.encode,
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "no final line end": lambda text: text.rstrip().encode(),
    "blanks at the end": lambda text: (text + "\n  \n\f\n \t# done").encode(),
    "Windows": lambda text: text.rstrip().replace("    ", "\t").replace("\n", "\r\n").encode("utf-8-sig"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_runs_and_is_placed_alike(tilerun, form):
    folder = Path("mes données %s")
    folder.mkdir()
    (folder / "帮助.tile").write_bytes(FORMS[form](HELPER))
    main = folder / "noyau é.tile"
    main.write_bytes(FORMS[form](MAIN))
    assert tilerun(main, "核", "x=int32[2]:4,5", "λ=naïve\n🙂").out == "x = [5, 6]\n"

    main.write_bytes(FORMS[form](MAIN + "\nÄ = 'é' + $\n"))
    error = tilerun(main).err
    assert error.startswith(f"{main}:11:11: error: ") and "\r" not in error


def test_names_and_paths_stay_text_in_gpu_code(tilec):
    path = Path('a "b" \\ é.tile')
    path.write_text('kernel 核(x):\n    print("é %s \\" \\\\", load(x, 0, ()))\n')
    result = tilec(path, "x=int32[:]", "-g", "--target=sm_80")
    assert result.status == 0 and result.out.isascii(), result.err
    assemble(result.out)


@pytest.mark.parametrize(
    ("contents", "position", "advice"),
    [
        ("kernel k():\n    print(“a”)\n".encode(), "2:11", 'write a plain "'),
        ("kernel k():\n    print(‘a’)\n".encode(), "2:11", "write a plain '"),
        ('kernel k():\n    print("a”)\n'.encode(), "2:11", 'write a plain "'),
        ("kernel k():\n    print(f'a’)\n".encode(), "2:11", "write a plain '"),
        ("kernel k():\n\xa0\xa0\xa0\xa0pass\n".encode(), "2:1", "write a plain space"),
        ("N = 3 – 1\n".encode(), "1:7", "write a plain -"),
        (b"import cuda.tile as ct\n\n@ct.kernel\ndef add(x):\n    pass\n", "3:2", "write 'kernel add(...):'"),
        (b"import cuda.tile as ct\n", "1:8", "import core as ct"),
        ("# größe\n".encode("cp1252"), "1:5", "save the file as UTF-8"),
        (codecs.BOM_UTF16_LE + "N = 1\r\n".encode("utf-16-le"), "1:1", "save it as UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_gets_advice(run, contents, position, advice):
    Path("k.tile").write_bytes(contents)
    line = run("", status=1).err.splitlines()[0]
    assert line.startswith(f"k.tile:{position}: error: ") and advice in line
