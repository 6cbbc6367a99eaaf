"""The graph networks need two mends to torch_geometric, which must change nothing else."""

import subprocess
import sys
from textwrap import dedent


def test_the_layers_keep_their_generated_code_and_torch_keeps_its_own_names():
    # A layer whose type hints cannot be read falls back, without a word, to slower code.
    program = """
        import torch
        before = getattr(torch.jit, "script", None)
        from harness.workloads.graphs import GCN, GIN, EdgeCNN
        print(getattr(torch.jit, "script", None) is before)
        for network in (GCN, GIN, EdgeCNN):
            print(network(4, 4, num_layers=1).convs[0].propagate.__module__.endswith("_propagate"))
    """
    assert subprocess.check_output([sys.executable, "-c", dedent(program)], text=True).split() == ["True"] * 4
