"""Renders a summary."""
