"""A program must not be able to tell that the client reuses tensor objects."""

import threading
import weakref

import pytest
import torch


@pytest.fixture
def ones(vgpu):
    """Under inference mode, with `ones * 2` and `ones * 3` learned."""
    with torch.inference_mode():
        ones = torch.ones(3, device=vgpu)
        churn(ones)
        yield ones


def churn(ones):
    """Gives results that have taken every spare."""
    for _ in range(4):
        (ones * 2).sum().item()
        (ones * 3).sum().item()
    return [ones * 3 for _ in range(100)]


def test_an_unused_tensor_is_reused(ones):
    torch.vgpu.synchronize()
    spares = {id(each) for each in ones._handle.blueprint.spares}
    assert id(ones * 2) in spares


def as_a_gradient(tensor):
    owner = torch.zeros_like(tensor)
    owner.grad = tensor
    return lambda: owner.grad


def in_a_future(tensor):
    future = torch.futures.Future()
    future.set_result(tensor)
    return future.wait


def as_data(tensor):
    owner = torch.zeros_like(tensor)
    owner.data = tensor
    return lambda: owner


def as_a_view(tensor):
    view = tensor[:]
    return lambda: view


def swapped(tensor):
    owner = torch.zeros_like(tensor)
    torch.utils.swap_tensors(owner, tensor)
    return lambda: owner


@pytest.mark.parametrize("hold", [as_a_gradient, in_a_future, as_data, as_a_view, swapped])
def test_a_tensor_that_is_held_elsewhere_keeps_its_value(hold, ones):
    read = hold(ones * 2)
    others = churn(ones)
    assert read().tolist() == [2, 2, 2]
    assert torch.stack(others).unique().tolist() == [3]


def test_a_weak_reference_dies_and_its_callback_may_use_the_device(ones):
    totals = []
    reference = weakref.ref(ones * 2, lambda _: totals.append((ones * 3).sum().item()))
    others = churn(ones)
    assert (reference(), totals) == (None, [9])
    assert not any(map(weakref.getweakrefcount, others))


@pytest.mark.parametrize(
    "mark",
    [
        lambda tensor: setattr(tensor, "note", 1),
        lambda tensor: setattr(tensor, "grad", tensor + 1),
        lambda tensor: tensor.requires_grad_(),
        lambda tensor: tensor.unsqueeze_(0),
        lambda tensor: setattr(tensor, "data", tensor[:1]),
    ],
)
def test_no_mark_passes_to_another_tensor(mark, ones):
    mark(ones * 2)
    for each in churn(ones):
        assert (hasattr(each, "note"), each.grad, each.requires_grad, each.stride()) == (False, None, False, (1,))
        assert torch.Tensor.size(each) == each.shape == (3,)


def test_threads_never_share_a_result(ones):
    totals = {}

    @torch.inference_mode()
    def count(factor):
        total = ones * 0
        for _ in range(2000):
            total = total + ones * factor
        totals[factor] = total.tolist()

    threads = [threading.Thread(target=count, args=(factor,)) for factor in (1, 2, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == {factor: [2000 * factor] * 3 for factor in (1, 2, 3)}


def test_the_server_hears_of_a_dead_tensor_before_it_allocates_much_more(client, vgpu, monkeypatch):
    sent, transport = [], client.session._transport
    send = transport.send
    with torch.inference_mode():
        tensor = torch.ones(4 << 20, device=vgpu)
        for _ in range(3):
            tensor = tensor + 1
        torch.vgpu.synchronize()
        monkeypatch.setattr(transport, "send", lambda batch, uploads: (sent.extend(batch), send(batch, uploads)))
        for _ in range(50):
            tensor = tensor + 1
        torch.vgpu.synchronize()
    alive = set()
    for message in sent:
        if isinstance(message, tuple):
            alive.add(message[1])
        elif isinstance(message, int):
            alive.discard(message)
        assert len(alive) <= 2
