"""Measures what a virtual or remote GPU costs a model."""

__version__ = "0.1.0"
