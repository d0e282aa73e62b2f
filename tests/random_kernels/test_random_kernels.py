"""Random kernels against NumPy. `--seeds` picks which."""

import shlex
from dataclasses import replace
from functools import partial

import pytest

from harness.devices import OTHER_PLACES, PLACES
from random_kernels.case import Case, Line
from random_kernels.mutants import MUTANTS
from random_kernels.shrink import shrink
from random_kernels.statements import generate
from random_kernels.worker import Worker


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", metafunc.config.getoption("seeds"))


@pytest.fixture(scope="module")
def worker():
    worker = Worker()
    yield worker
    assert worker.stop() == 0


@pytest.mark.timeout(0)  # the worker and the shrinker have limits of their own
def test_agrees_with_numpy(place, seed, worker, tmp_path_factory, pytestconfig):
    case = generate(seed)
    has_turn = (seed - (PLACES + OTHER_PLACES).index(place)) % 3 == 0 or not pytestconfig.getoption("constants_in_turn")
    for constant_scalars in [False] + [True] * bool(case.scalars and has_turn):
        failure = partial(Case.failure, run=partial(worker.run, place), constant_scalars=constant_scalars)
        if first := failure(case):
            small, message = shrink(case, first, failure)
            folder = pytestconfig.getoption("save_failures") or tmp_path_factory.getbasetemp()
            text = small.save(folder / f"{seed}-{place.kind}-{place.target}", constant_scalars)
            pytest.fail(f"{message}\n{text}", pytrace=False)


@pytest.mark.devices("cpu")
def test_a_fault_is_caught_shrunk_and_saved(place, worker, tilerun, tmp_path):
    def failure(case):
        negate = lambda launch: replace(launch, source=launch.source.replace("cumsum(", "-cumsum("))  # noqa: E731
        return case.failure(lambda launch: worker.run(place, negate(launch)))

    cases = (generate(seed) for seed in range(1000))
    case = next(c for c in cases if "cumsum(" in c.body and len(c.lines) > 12 and failure(c))
    small, message = shrink(case, failure(case), failure)
    assert message.startswith("wrong result")
    assert len(small.lines) <= 6

    run, *expectations = [line.split(": ", 1)[1] for line in small.save(tmp_path).splitlines() if line[0] == "#"]
    arguments = shlex.split(run) + [f"--expect={text.replace(' ', '')}" for text in expectations]
    assert expectations
    assert tilerun("random.tile", *arguments, "--device=cpu", cwd=tmp_path).status == 0


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    ("statement", "time_limit", "report"),
    [
        ("{a}.get_raw_memory().store_offset(int64(1) << 58, zeros((), {a}.dtype))", 120, "crash: "),
        ("while {a}.shape[0] >= 0: atomic_add({a}, (0,) * {a}.ndim, 1)", 2, "hang: "),
    ],
)
def test_the_run_survives(place, worker, monkeypatch, statement, time_limit, report):
    case, array = next((c, a) for c in map(generate, range(100)) for a in c.arrays[-1:] if a.dtype == "int32")
    spoilt = replace(case, lines=(Line(0, statement.format(a=array.name)), *case.lines))
    source = spoilt.source(constant_scalars=False)
    with monkeypatch.context() as patch:
        patch.setattr(worker, "time_limit", time_limit)
        assert case.failure(lambda launch: worker.run(place, replace(launch, source=source))).startswith(report)
    assert case.failure(partial(worker.run, place)) is None


@pytest.mark.devices("emu:sm_90a")
@pytest.mark.parametrize("fault", MUTANTS)
def test_a_fault_in_the_generator_is_caught(place, worker, tree, tmp_path, fault):
    MUTANTS[fault].source()  # an outdated mutant fails even where it cannot be built
    if not tree.build:
        pytest.skip("a mutant is linked from the objects of a build folder")
    MUTANTS[fault].build(tree.build, tmp_path)
    mutant = Worker({"TILE_TEST_BUILD": str(tmp_path), "TILE_TEST_NO_PTXAS": "1"})
    failures = ((case, case.failure(partial(mutant.run, place))) for case in map(generate, range(200)))
    # A write far past the guard bytes may crash the worker by chance, which shows nothing about the checks.
    noticed = (pair for pair in failures if pair[1] and not pair[1].startswith("crash"))
    case, failure = next(noticed, (None, "nothing noticed it"))
    mutant.stop()
    assert failure.startswith(("wrong result", "error: the kernel wrote outside an array", "error: emulator"))
    assert case.failure(partial(worker.run, place)) is None
    print(f"seed {case.seed}: {failure}")
