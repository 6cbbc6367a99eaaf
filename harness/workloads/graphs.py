"""Graph networks from PyTorch Geometric."""

from functools import partial
from typing import Any

from torch_geometric.nn.models import GCN, GIN, EdgeCNN

from harness.workloads.parts import Setup, Step

_FEATURES = 64


def _on_random_graph(network: Any, setup: Setup) -> Step:
    nodes, edges = setup.pick((10_000, 200_000), (500, 4_000))
    model = setup.model(lambda: network(_FEATURES, _FEATURES, num_layers=3))
    features, edge_index = setup.normal(nodes, _FEATURES), setup.integers(nodes, 2, edges)
    return lambda: model(features, edge_index)


basic_gnn_edgecnn = partial(_on_random_graph, EdgeCNN)
basic_gnn_gcn = partial(_on_random_graph, GCN)
basic_gnn_gin = partial(_on_random_graph, GIN)
