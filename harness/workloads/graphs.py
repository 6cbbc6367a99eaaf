"""Graph networks from PyTorch Geometric."""

from functools import partial
from types import SimpleNamespace
from typing import Any, get_type_hints
from unittest.mock import patch

import torch

from harness.workloads.parts import Setup, Step

# torch 2.16 has no torch.jit.script, which torch_geometric 2.8 calls on two pooling records while it is imported.
with patch.object(torch.jit, "script", lambda record: record, create=True):
    from torch_geometric import inspector
    from torch_geometric.nn.models import GCN, GIN, EdgeCNN

_FEATURES = 64


def _evaluate_hint(hint: Any, names: dict[str, Any]) -> Any:
    return get_type_hints(SimpleNamespace(__annotations__={"hint": hint}), names)["hint"]


# Its own calls a private function of typing, which takes another argument from Python 3.15 on.
inspector.eval_type = _evaluate_hint


def _on_random_graph(network: Any, setup: Setup) -> Step:
    nodes, edges = setup.pick((10_000, 200_000), (500, 4_000))
    model = setup.model(lambda: network(_FEATURES, _FEATURES, num_layers=3))
    features, edge_index = setup.normal(nodes, _FEATURES), setup.integers(nodes, 2, edges)
    return lambda: model(features, edge_index)


basic_gnn_edgecnn = partial(_on_random_graph, EdgeCNN)
basic_gnn_gcn = partial(_on_random_graph, GCN)
basic_gnn_gin = partial(_on_random_graph, GIN)
