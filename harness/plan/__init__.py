"""Turns flags and TOML files into one frozen plan."""
