"""The workloads that ship with the harness."""
