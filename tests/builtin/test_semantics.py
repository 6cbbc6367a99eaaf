"""Programs must behave on the remote GPU as they do natively. Each runs several times, to learn and then to replay."""

import copy
import os
import pickle
import subprocess
import sys
import textwrap
import threading

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils import rnn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode


def writes_through_views(device):
    base = torch.arange(12.0, device=device).view(3, 4)
    column = base[:, 1]
    column.mul_(10)
    base.t()[2] = -1
    base.view(-1)[::5] += 0.5
    return base, column


def changes_layout_in_place(device):
    tensor = torch.arange(6.0, device=device).view(2, 3)
    tensor.t_().unsqueeze_(0)
    out = torch.empty(0, device=device)
    torch.add(tensor, 1, out=out)
    other = torch.zeros(1, device=device).set_(out)
    other.mul_(2)
    return tensor, out, other, torch.tensor(tensor.stride())


def outlives_its_base(device):
    view = torch.arange(100.0, device=device)[40:44]
    filler = [torch.full((100,), 7.0, device=device) for _ in range(30)]
    return view, filler[-1]


def returns_its_own_operand(device):
    first, second, third = (torch.full((2,), float(value), device=device) for value in (1, 2, 3))
    assert torch.add(first, second, out=first) is first
    assert torch.add(first, second, out=third) is third
    assert first.add_(first) is first
    assert nn.functional.dropout(second, training=False) is second
    return first, second, third


def shapes_depend_on_values(device):
    results = []
    for limit in (2, 5, 0):
        numbers = torch.arange(8, device=device).clamp(max=limit)
        results += [numbers[numbers < 3], numbers.unique(), *torch.where(numbers), numbers.bincount()]
        results += [nn.functional.one_hot(numbers), numbers.repeat_interleave(numbers)]
        results += numbers.tensor_split(torch.tensor([limit, 6]))
    return results


def changes_a_host_tensor_after_sending_it(device):
    host = torch.zeros(4)
    copies = []
    for value in range(3):
        copies.append(host.fill_(value).to(device, copy=True))
    back = torch.empty(2, 4, dtype=torch.float64)
    back[1].copy_(copies[1])
    return *copies, back[1], copies[2] * torch.tensor(3.0), copies[2][torch.tensor([0, 1])]


def starts_empty(device):
    empty = [
        torch.tensor([], dtype=torch.float16, device=device),
        torch.ones(4)[:0:2].to(device, torch.int32, copy=True),
    ]
    return [*empty, torch.cat([torch.tensor([], device=device), torch.ones(2, 2, device=device)])]


def tells_scalars_apart(device):
    whole = torch.ones(2, dtype=torch.bool, device=device)
    zeros = [torch.full((1,), zero, device=device).reciprocal() for zero in (0.0, -0.0)]
    padded = [nn.functional.pad(zeros[0], (1, 0), value=zero).reciprocal() for zero in (0.0, -0.0)]
    return whole + True, whole + 1, whole + 1.0, whole + 2.5, *zeros, *padded


def assigns_to_data(device):
    parameter = nn.Parameter(torch.zeros(2, device=device))
    source = torch.ones(2, 3, device=device)
    parameter.data = source
    source.t_().add_(1)
    return parameter, copy.deepcopy(parameter).add_(1), source


def mixes_host_and_device_randomness(device):
    return torch.rand(3), torch.rand(3, device=device), torch.rand(3), torch.randn(2, device=device)


def packs_sequences(device):
    model = nn.LSTM(3, 4, batch_first=True).to(device)
    results = []
    for lengths in ([5, 3], [2, 1]):
        packed = rnn.pack_padded_sequence(torch.randn(2, 5, 3).to(device), lengths, batch_first=True)
        results += rnn.pad_packed_sequence(model(packed)[0])
    return results


def follows_the_default_dtype(device):
    results = []
    for dtype in (torch.float64, torch.float32):
        torch.set_default_dtype(dtype)
        results.append(torch.arange(3, device=device) / 2)
    return results


def conjugates_lazily(device):
    conjugate = torch.tensor([1 + 2j, 3 - 4j], device=device).conj()
    return conjugate, conjugate.imag, conjugate * conjugate, conjugate.resolve_conj()


def multiplies_by_a_conjugate(device):
    left, right = torch.randn(2, 3, 3, dtype=torch.complex64).to(device)
    return left @ right.mH, torch.einsum("ij,kj->ik", [left, right.conj()])


def attends(device):
    query, key, value = torch.randn(3, 2, 4, 32, 16).to(device)
    results = [nn.functional.scaled_dot_product_attention(query, key, value)]
    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
        results.append(nn.functional.scaled_dot_product_attention(query, key, value))
    return results


def multiplies_a_strided_batch(device):
    with torch.inference_mode(False):
        layer = nn.Linear(128, 500).to(device)
    last_position = torch.randn(8, 5, 128).to(device)[:, -1:]
    return layer(last_position), last_position @ layer.weight.t()


def copies_views_deeply(device):
    base = torch.arange(6.0, device=device)
    whole, part = copy.deepcopy((base, base[2:4]))
    whole.zero_()
    return base, whole, part


def gathers_scalars_on_the_host(device):
    values, host = torch.arange(4.0, device=device), torch.zeros(2, 2)
    host.view_as(values).add_(1)
    with torch.autocast("cpu", enabled=device.type != "cpu"):
        product = values[None] @ values[:, None]
    return torch.tensor([values.sum(), values.max()]), values[[values.argmin(), values.argmax()],], host, product


def uses_methods_that_skip_the_dispatcher(device):
    grid, flags = torch.arange(24, device=device), torch.tensor([True, False], device=device)
    cube = grid[12:].view(2, 3, 2)
    shaped = [grid.view((4, -1)), grid.reshape(torch.Size([2, 12])), grid.view(torch.int32), cube.permute([2, 0, 1])]
    moved = [cube.transpose(0, dim1=2), cube.transpose(0, 2).reshape(-1), cube.unsqueeze(-1).expand(2, 3, 2, 5)]
    sums = [1 + cube, cube - 0.5, 2.5 * cube, cube / 2, flags * 2, flags + True, cube * torch.tensor(3), cube / cube]
    cube.transpose(0, 1).reshape(-1).zero_()
    cube.view(-1)[:2].zero_()
    return [grid, cube.to(torch.int64), cube.to(torch.float16), *shaped, *moved, *sums]


def passes_one_tensor_twice_and_then_two(device):
    first, second = (torch.full((2,), value, device=device) for value in (8.0, 2.0))
    pairs = [(first, first), (first, second), (second, first), (second, second)]
    return [function(*pair) for function in (torch.Tensor.__rsub__, torch.div, torch.dot) for pair in pairs]


def indexes_in_ways_that_compare_equal(device):
    grid = torch.arange(9, device=device).view(3, 3)
    return [
        grid[index] for index in (1, True, (0, 1), [0, 1], slice(0, 1), (None, 1), (..., 1), (slice(None), None, 1))
    ]


def changes_tensors_without_an_operator(device):
    flags = []
    with torch.inference_mode(False), torch.no_grad():
        for _ in range(3):
            leaf = torch.ones(2, 2, device=device)
            flags += [leaf.t().requires_grad, leaf.grad is None, leaf.requires_grad_().t().requires_grad]
            leaf.grad = leaf * 2
            flags += [leaf.grad is None, leaf.add_(1)._version, leaf.detach_().requires_grad]
    return [torch.tensor(flags), leaf, leaf.grad]


def takes_the_fast_path_of_a_transformer(device):
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval().to(device)
    return [layer(torch.randn(2, 5, 16).to(device))]


def attends_to_itself_and_to_another(device):
    layer, (first, second) = nn.MultiheadAttention(16, 2).eval().to(device), torch.randn(2, 5, 2, 16).to(device)
    cases = [(first, first, first), (first, second, second), (first, second, first)]
    results = [layer(*case, need_weights=wanted) for case in cases for wanted in (False, True)]
    return [torch.tensor(-1) if each is None else each for result in results for each in result]


def copies_more_than_is_held_back(device):
    host, copies = torch.empty(600, 600), []
    for value in range(3):
        copies.append(host.copy_(torch.arange(600) + value).t().to(device, copy=True))
    back = torch.empty(600, 600).t()
    return (
        *copies,
        copies[0][::2].to("cpu", torch.float64),
        back.copy_(copies[1]),
        torch.empty(2, 600).copy_(copies[2][1]),
    )


def writes_to_lists(device):
    with torch.inference_mode(False), torch.no_grad():
        first, second = ([torch.full((size,), value, device=device) for size in (2, 3)] for value in (8.0, 2.0))
        for step in range(4):
            assert torch._foreach_add_(first, first, alpha=step / 2) is first
            torch._foreach_add_(second, first, alpha=1.0 + step)
            torch._foreach_addcdiv_(first, second, first, [step / 4, 2])
            torch._foreach_mul_(second, torch.tensor(step / 8 + 0.5))
            torch._foreach_div_(tuple(first), step + 1)
            torch._foreach_sub_(first, scalars=[-0.5, step / 2])
        return [*first, *second, torch.tensor([each._version for each in first + second])]


PROGRAMS = [
    writes_to_lists,
    passes_one_tensor_twice_and_then_two,
    indexes_in_ways_that_compare_equal,
    changes_tensors_without_an_operator,
    takes_the_fast_path_of_a_transformer,
    copies_more_than_is_held_back,
    uses_methods_that_skip_the_dispatcher,
    copies_views_deeply,
    gathers_scalars_on_the_host,
    multiplies_a_strided_batch,
    writes_through_views,
    changes_layout_in_place,
    outlives_its_base,
    returns_its_own_operand,
    shapes_depend_on_values,
    changes_a_host_tensor_after_sending_it,
    starts_empty,
    attends_to_itself_and_to_another,
    tells_scalars_apart,
    assigns_to_data,
    mixes_host_and_device_randomness,
    packs_sequences,
    follows_the_default_dtype,
    conjugates_lazily,
    multiplies_by_a_conjugate,
    attends,
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_program_gives_the_native_bits(program, vgpu, native, grad_mode):
    def results(device):
        torch.manual_seed(3)
        return [tensor.cpu() for tensor in program(device)]

    expected = results(native)
    exact = {} if program is packs_sequences else {"rtol": 0, "atol": 0}
    for _ in range(4):
        torch.testing.assert_close(results(vgpu), expected, **exact)


def test_training_with_tied_weights_matches_native(vgpu):
    def train(device):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Embedding(10, 4), nn.LayerNorm(4), nn.Linear(4, 10))
        model[2].weight = model[0].weight
        optimizer = torch.optim.Adam(model.to(device).parameters(), lr=0.1)
        tokens = torch.arange(10, device=device)
        for _ in range(3):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(tokens), tokens).backward()
            optimizer.step()
        return [parameter.detach().cpu() for parameter in model.parameters()]

    # A process that has added a device can no longer differentiate on CUDA.
    torch.testing.assert_close(train(vgpu), train("cpu"), rtol=1e-3, atol=1e-3)


def test_autograd_sees_forward_tangents_and_in_place_writes(vgpu):
    weight = torch.full((2, 2), 3.0, device=vgpu, requires_grad=True)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.ones(2, device=vgpu), torch.ones(2, device=vgpu))
        assert forward_ad.unpack_dual(nn.functional.linear(dual, weight.detach())).tangent.tolist() == [6, 6]
    saved = weight.detach().clone()
    loss = (weight * saved).sum()
    torch._foreach_mul_([saved], 2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_learned_step_waits_only_to_read_its_result(client, vgpu, grad_mode):
    model = nn.TransformerEncoderLayer(16, 2, 32).eval().to(vgpu)
    inputs = torch.randn(5, 2, 16)
    model(inputs.to(vgpu) * 0.5).sum().item()
    before = client.session.round_trips
    model(inputs.to(vgpu) * 0.25).sum().item()
    assert client.session.round_trips == before + 1


def test_a_learned_step_does_not_reach_the_dispatcher(client, vgpu, grad_mode, monkeypatch):
    with torch.inference_mode(False):
        model = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.Dropout(), nn.Softmax(-1)).eval().to(vgpu)
    inputs = torch.ones(2, 4, device=vgpu)

    def step():
        return torch.cat(model(inputs)[:, None, :2].transpose(0, 2).chunk(2), dim=-1) ** 2 + 1

    expected, _ = step(), step()
    with monkeypatch.context() as patch:
        patch.setattr(client, "_send", None)
        result = step()
    assert result.tolist() == expected.tolist()


def test_a_learned_optimiser_step_still_answers_to_autograd(client, vgpu, monkeypatch):
    weights = [torch.ones(2, device=vgpu, requires_grad=True)]
    with torch.no_grad():
        torch._foreach_mul_(weights, 2.0)
    loss = weights[0].square().sum()
    with torch.no_grad(), monkeypatch.context() as patch:
        patch.setattr(client, "_send", None)
        torch._foreach_mul_(weights, 3.0)
    assert weights[0].tolist() == [6, 6]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(RuntimeError, match="a leaf Variable that requires grad"):
        torch._foreach_mul_(weights, 2.0)


def test_another_subclass_keeps_its_own_hook(vgpu, grad_mode):
    class Doubling(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            return args[0] * 2

    assert (torch.ones(1, device=vgpu) + torch.zeros(()).as_subclass(Doubling)).tolist() == [2]


@pytest.mark.parametrize("mode", [TorchFunctionMode, TorchDispatchMode])
def test_a_mode_sees_the_methods_that_otherwise_skip_the_dispatcher(mode, vgpu):
    seen = []

    class Watcher(mode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function.__name__.partition(".")[0])
            return function(*args, **(kwargs or {}))

        __torch_dispatch__ = __torch_function__

    with torch.inference_mode():
        tensor = torch.ones(4, device=vgpu)
        with Watcher():
            tensor.view(2, 2) * 2
    assert seen == ["view", "mul"]


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_the_tracer_sees_them_too(vgpu):
    # torch 2.16 has no public name for it, but still exports to ONNX with it.
    from torch.jit._trace import trace

    with torch.inference_mode():
        traced = trace(lambda tensor: (tensor * 2).relu(), torch.ones(2, device=vgpu), check_trace=False)
        assert traced(torch.full((2,), 5.0, device=vgpu)).tolist() == [10, 10]


def test_in_one_process_a_queued_call_keeps_the_switches_that_it_was_made_under():
    program = """
        import torch, harness.builtin.device
        counts = torch.arange(3, device="vgpu")
        for _ in range(2):
            single = counts / 3
            torch.set_default_dtype(torch.float64)
            double = counts / 3
            torch.set_default_dtype(torch.float32)
            print(single.cpu().dtype, double.cpu().dtype, torch.get_default_dtype())
    """
    variables = os.environ | {"HARNESS_VGPU_DEVICE": "cpu", "HARNESS_VGPU_SERVER": ""}
    printed = subprocess.check_output([sys.executable, "-c", textwrap.dedent(program)], env=variables, text=True)
    assert printed.splitlines() == ["torch.float32 torch.float64 torch.float32"] * 2


def test_memory_is_the_servers_and_is_freed(server, vgpu, native):
    if native.type != "cpu":
        pytest.skip("reads a CPU server's memory")

    def server_megabytes():
        torch.vgpu.synchronize()
        return sum(session.memory_info().rss for session in server.process.children()) >> 20

    before = server_megabytes()
    tensor = torch.ones(200 << 20, dtype=torch.uint8, device=vgpu)
    assert server_megabytes() > before + 190
    del tensor
    assert server_megabytes() < before + 20


def test_a_server_error_keeps_its_type_and_the_session(vgpu, grad_mode):
    matrix = torch.ones(2, 3, device=vgpu)
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        matrix @ matrix
    with pytest.raises(IndexError):
        matrix.sum(5)
    torch.linalg.cholesky(torch.eye(2, device=vgpu))
    with pytest.raises(torch.linalg.LinAlgError):
        torch.linalg.cholesky(-torch.eye(2, device=vgpu))
    assert matrix.sum().item() == 6


def test_an_error_in_a_replay_surfaces_and_leaves_no_stale_value(vgpu, native, grad_mode):
    if native.type != "cpu":
        pytest.skip("on a GPU a bad index ends the whole CUDA context")
    good, bad = torch.tensor([0], device=vgpu), torch.tensor([9], device=vgpu)
    target, bystander = torch.zeros(3, device=vgpu), torch.ones(3, device=vgpu)
    view = target[:2]
    target.index_fill_(0, good, 1)
    target.index_fill_(0, bad, 1)
    with pytest.raises(IndexError, match=r"out of bounds.*earlier aten::index_fill_"):
        bystander.cpu()
    with pytest.raises(RuntimeError, match="has no value"):
        view.cpu()
    assert bystander.tolist() == [1, 1, 1]


def test_forgetting_signatures_keeps_results_right(client, vgpu, monkeypatch):
    monkeypatch.setattr("harness.builtin.client.MAX_SIGNATURES", 5)
    sizes = [*range(1, 12), *range(11, 0, -1)]
    assert [torch.ones(size, device=vgpu).sum().item() for size in sizes] == sizes


def test_threads_share_the_session(vgpu):
    totals = {}

    def count(increment):
        total = torch.zeros((), device=vgpu)
        for _ in range(300):
            total = total + increment
        totals[increment] = total.item()

    threads = [threading.Thread(target=count, args=(increment,)) for increment in (1, 2, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == {1: 300, 2: 600, 3: 900}


@torch.library.custom_op("tests::double", mutates_args=())
def double(tensor: torch.Tensor) -> torch.Tensor:
    return tensor * 2


def move_by_data(tensor):
    parameter = nn.Parameter(torch.zeros(2))
    parameter.data = tensor
    return parameter + 1


@pytest.mark.parametrize(
    "attempt",
    [
        lambda tensor: tensor.to_sparse(),
        lambda tensor: tensor.data_ptr(),
        lambda tensor: tensor.untyped_storage(),
        lambda tensor: tensor.normal_(generator=torch.Generator()),
        lambda tensor: torch.autocast("vgpu"),
        lambda tensor: tensor.to("vgpu:1"),
        lambda tensor: nn.LazyLinear(2).to("vgpu"),
        pickle.dumps,
        double,
    ],
)
def test_what_it_cannot_do_is_a_clear_error(attempt, vgpu):
    with pytest.raises(NotImplementedError, match="the built-in remote GPU does not support"):
        attempt(torch.ones(2, device=vgpu))


def test_a_host_parameter_cannot_silently_take_remote_data(vgpu):
    with pytest.raises(RuntimeError, match="incompatible tensor type"):
        move_by_data(torch.ones(2, device=vgpu))
