"""Pure functions from a run to statuses, losses and intervals."""
