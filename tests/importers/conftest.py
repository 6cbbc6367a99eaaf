from tests.support.in_process import cli

__all__ = ["cli"]
