"""Decides what is measured when."""
