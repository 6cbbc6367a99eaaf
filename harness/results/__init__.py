"""The run format and its store."""
