"""The harness fails what it should."""

import pytest

from harness.cases import read_cases
from harness.ptxas import assemble, find_ptxas
from harness.tools import Result


def only_case(tmp_path, comments):
    path = tmp_path / "k.tile"
    path.write_text(comments)
    (case,) = read_cases(path)
    return case


@pytest.mark.parametrize(
    ("check", "good", "bad"),
    [
        ("error: no", Result(1, "", "oh no"), Result(0, "", "oh no")),
        ("error: no", Result(1, "", "oh no"), Result(-11, "", "oh no")),
        ("error: +2:3: no", Result(1, "", "k.tile:4:3: error: no"), Result(1, "", "k.tile:2:3: error: no")),
        ("output: a\n# output: b", Result(0, "a\nc\nb\n", ""), Result(0, "b\na\n", "")),
        ("contains: a", Result(0, "bab", ""), Result(0, "b", "a")),
        ("lacks: a", Result(0, "b", ""), Result(0, "bab", "")),
        ("lacks: a", Result(0, "b", ""), Result(0, "", "")),
        ("count: 2 a b", Result(0, "a b a b", ""), Result(0, "a b a b a b", "")),
        ("matches: ^a+$", Result(0, "b\naa\n", ""), Result(0, "baa\n", "")),
        ("expect: x = [1]", Result(0, "", ""), Result(1, "", "")),
    ],
)
def test_checks_can_fail(tmp_path, check, good, bad):
    case = only_case(tmp_path, f"# run: x=1\n# {check}\n")
    assert case.complaint(good) is None
    assert case.complaint(bad)


def test_continued_comments_and_expectations_become_arguments(tmp_path):
    case = only_case(tmp_path, "# run: a='b c' \\\n#   N=1\n# expect: x = [1, \\\n#   2]\n")
    assert case.arguments == ["a=b c", "N=1", "--expect", "x=[1, 2]"]


@pytest.mark.parametrize("comments", ["# run: x=1\n", "# run: x=1\n# lacks: a\n# expcet: x = 1\n", "# error: a\n"])
def test_malformed_cases_are_refused(tmp_path, comments):
    with pytest.raises(ValueError, match="line"):
        only_case(tmp_path, comments)


@pytest.mark.skipif(not find_ptxas(), reason="there is no ptxas, so no test assembles its PTX")
def test_bad_ptx_fails():
    ptx = ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry k() { %s; }\n"
    assemble(ptx % "ret", may_spill=False)
    with pytest.raises(pytest.fail.Exception, match="ptxas"):
        assemble(ptx % "frobnicate")
