"""Graph networks from PyTorch Geometric."""

from typing import Any

from torch_geometric.nn.models import GCN, GIN, EdgeCNN

from harness.worker.workloads.parts import Setup, Step

_FEATURES = 64


def basic_gnn_edgecnn(setup: Setup) -> Step:
    return _on_random_graph(setup, EdgeCNN)


def basic_gnn_gcn(setup: Setup) -> Step:
    return _on_random_graph(setup, GCN)


def basic_gnn_gin(setup: Setup) -> Step:
    return _on_random_graph(setup, GIN)


def _on_random_graph(setup: Setup, network: Any) -> Step:
    nodes, edges = setup.pick((10_000, 200_000), (500, 4_000))
    model = setup.model(lambda: network(_FEATURES, _FEATURES, num_layers=3))
    features, edge_index = setup.normal(nodes, _FEATURES), setup.integers(nodes, 2, edges)
    return lambda: model(features, edge_index)
