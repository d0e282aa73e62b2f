"""The Python package, on PyTorch's tensors, streams and graphs."""

import re
import subprocess
import sys

import numpy as np
import pytest

torch = pytest.importorskip("torch")

on_any = pytest.mark.devices("cpu", "cuda")
on_gpu = pytest.mark.devices("cuda")


@pytest.fixture
def placed(package, source, place):
    return package.loads(source, target=None if place.kind == "cpu" else place.target)


@on_any
@pytest.mark.parametrize("dtype", ["bool", "bfloat16", "float8_e4m3fn", "int64", "complex64"])
def test_views_are_shared(placed, place, dtype):
    x = (torch.arange(48, device=place.kind) % 5).reshape(6, 8).to(getattr(torch, dtype))
    whole = torch.zeros(8, 12, device=place.kind).to(x.dtype)
    placed.copy(x.T, whole[:, 1::2])
    assert whole[:, 1::2].tolist() == x.T.tolist()
    assert whole[:, ::2].tolist() == [[0] * 6] * 8


@on_any
def test_a_warm_launch_runs_no_python(placed, place):
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("this PyTorch has no DLPack exchange table")
    x, out = torch.nn.Parameter(torch.ones(100, device=place.kind)), torch.zeros(100, device=place.kind)
    placed.add(x, out, out, N=64)
    events = []
    sys.setprofile(lambda frame, event, _: events.append(event))
    placed.add(x, out, out, N=64)
    sys.setprofile(None)
    assert "call" not in events
    assert out.tolist() == [2] * 100


def test_dtypes_are_ours(package, module):
    out = torch.zeros(1)
    module.rounded(out, package.bfloat16)
    before = package.stats("cpu")
    module.rounded(out, torch.bfloat16)
    assert package.stats("cpu").memory_hits == before.memory_hits + 1
    assert out.item() == 1.703125


def test_tensors_without_plain_memory_are_refused(module):
    x = torch.ones(4, dtype=torch.complex64)
    for wrong, message in [
        (x.conj(), "lazy"),
        (x.conj().imag, "lazy"),
        (torch.ones(4).to_sparse(), "cannot be shared"),
        (torch.ones(4, device="meta"), "both meta and cpu"),
    ]:
        with pytest.raises(TypeError, match=message):
            module.add(wrong, x, x)


def test_the_manual(package, tree):
    [example] = re.findall(r"```python\n(.*?)```", (tree.source / "docs/pytorch.md").read_text(), re.DOTALL)
    scope = {}
    exec(example, scope)
    assert scope["x"].grad.tolist() == [2, 4, 6]


@on_any
def test_a_custom_op_has_a_gradient_and_compiles(package, source, place):
    module = package.loads(source, device=torch.device(place.kind), target=place.target)

    @torch.library.custom_op(f"mine::double_on_{place.target}", mutates_args=())
    def double(x: torch.Tensor) -> torch.Tensor:
        out = torch.empty_like(x)
        module.add(x, x, out)
        return out

    double.register_fake(torch.empty_like)
    double.register_autograd(lambda _, gradient: double(gradient))
    x = torch.arange(100.0, device=place.kind, requires_grad=True)
    total = torch.compile(lambda x: double(x).sum(), backend="aot_eager", fullgraph=True)(x)
    total.backward()
    assert total.item() == 9900
    assert x.grad.tolist() == [2] * 100


@on_gpu
def test_devices_must_agree(placed):
    x = torch.ones(4, device="cuda")
    with pytest.raises(TypeError, match="on the host, but an earlier one is on cuda:0"):
        placed.add(x, np.ones(4, np.float32), x)


@on_gpu
@pytest.mark.parametrize("explicit", [False, True])
def test_launches_follow_the_stream(placed, explicit):
    x, out, side = torch.zeros(100, device="cuda"), torch.zeros(100, device="cuda"), torch.cuda.Stream()
    placed.add(x, x, out)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(20_000_000)  # a launch on any other stream would still see zeros
        x.fill_(3)
    with torch.cuda.stream(None if explicit else side):
        placed.add(x, x, out, stream=side if explicit else None)
    torch.cuda.synchronize()
    assert out.tolist() == [6] * 100


@on_gpu
def test_first_launch_is_captured(placed):
    x, out, graph = torch.ones(100, device="cuda"), torch.zeros(100, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        placed.add(x, out, out, N=32)
    for _ in range(3):
        graph.replay()
    assert out.tolist() == [3] * 100


@on_gpu
def test_synchronize_reports(package, placed, capsys):
    placed.check(torch.tensor([-3], dtype=torch.int32, device="cuda"))
    with pytest.raises(package.KernelAssertionError, match="not positive"):
        package.synchronize()
    assert capsys.readouterr().out == "first -3\n"


@on_gpu
@pytest.mark.parametrize("ending", ["", "torch.cuda.synchronize(); check(x + 9); print('went on')"])
def test_a_failed_assert_is_not_lost(environment, source, place, ending):
    program = f"""
import tilec, torch
check = tilec.loads({source!r}, target="{place.target}").check
x = torch.tensor([-3], dtype=torch.int32, device="cuda")
check(x)
{ending}
"""
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("KernelAssertionError")) == (1, "first -3\n", 1)


@on_gpu
def test_cupy_mixes_in(placed):
    cupy = pytest.importorskip("cupy")
    y = torch.ones(5, device="cuda")
    with cupy.cuda.Stream(non_blocking=True):
        x, out = cupy.arange(5, dtype="float32"), cupy.zeros(5, "float32")
        placed.add(x, y, out)
        assert out.tolist() == [1, 2, 3, 4, 5]
