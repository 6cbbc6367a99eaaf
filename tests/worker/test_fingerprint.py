import copy
import dataclasses
import enum
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from harness.analysis.outputs import distance
from harness.worker.fingerprint import fingerprint


def estimate(first, second):
    return distance(*fingerprint([first, second]))


@given(st.integers(1, 200_000), st.sampled_from([1e-3, 1e-2, 1e-1]), st.sampled_from([0.0, -10.0]))
def test_it_estimates_the_relative_error(size, noise, offset):
    generator = torch.Generator().manual_seed(size)
    right = torch.randn(size, generator=generator) + offset
    wrong = right + noise * right.abs().mean() * torch.randn(size, generator=generator)
    actual = float((wrong - right).norm() / max(right.norm(), wrong.norm()))
    assert actual / 2.5 < estimate(right, wrong) < actual * 2.5


@pytest.mark.parametrize(
    "spoil", [torch.t, lambda x: x.roll(17), lambda x: x.flip(0), lambda x: x.index_fill(0, torch.tensor([7]), 0)]
)
def test_moved_or_missing_values_show(spoil):
    right = torch.randn(17 * 20, 17 * 20, generator=torch.Generator().manual_seed(0))
    assert estimate(right, spoil(right).contiguous()) > 0.01


@pytest.mark.parametrize("constant", [torch.finfo().min, -1e9, -torch.inf])
def test_a_mask_does_not_hide_the_values_beside_it(constant):
    right, wrong = (torch.tensor([value, constant]) for value in (1.0, 1.1))
    assert estimate(right, wrong) > 0.05
    assert [each.negative_infinities for each in fingerprint([right, -right])] == [1, 0]


def test_dataclasses_and_arrays_are_checked():
    result = dataclasses.make_dataclass("Result", ["logits", "order", "labels"])
    prints = fingerprint(result(torch.ones(4), np.arange(3)[::-1], np.array(["cat"])))
    assert [(each.shape, each.dtype) for each in prints] == [((4,), "float32"), ((3,), "int64"), ((), "plain")]


Label = enum.Enum("Label", ["YES", "NO"])


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("Paris", "Lyon"),
        (b"a", b"b"),
        ({"label": "yes", "score": 1.0}, {"label": "no", "score": 1.0}),
        ({"cat": 0.9}, {"dog": 0.9}),
        (np.array(["cat", "dog"]), np.array(["cat", "cow"])),
        ({"a", "b"}, {"a", "c"}),
        (Label.YES, Label.NO),
        ([1.0, None], [1.0, "None"]),
        (SimpleNamespace(text="a"), SimpleNamespace(text="b")),
        (2**70, 2**70 + 1),
    ],
)
def test_plain_values_are_compared_and_not_kept(right, wrong):
    assert fingerprint(right) == fingerprint(copy.deepcopy(right)) != fingerprint(wrong)
    assert "Paris" not in repr(fingerprint(right))


def test_a_nest_of_any_numbers():
    mask = torch.tensor([0, -torch.inf, torch.nan])
    prints = fingerprint(
        {"a": [mask, 3], "b": (torch.ones(0, 2), torch.tensor([3 + 4j]), torch.tensor(True)), "c": "x"}
    )
    assert [(each.shape, each.nans, each.infinities, each.norm) for each in prints if not each.digest] == [
        ((3,), 1, 1, 0),
        ((), 0, 0, 3),
        ((0, 2), 0, 0, 0),
        ((1,), 0, 0, 5),
        ((), 0, 0, 1),
    ]
