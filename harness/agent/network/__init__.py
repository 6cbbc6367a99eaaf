"""The link between a worker and its server."""
