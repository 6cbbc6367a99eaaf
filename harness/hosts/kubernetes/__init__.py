"""Agents in pods: one pod for each scenario, on one node, and one pod at a time."""
