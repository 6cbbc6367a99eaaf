"""The process on a measured machine that owns its workers, servers, links and telemetry."""
