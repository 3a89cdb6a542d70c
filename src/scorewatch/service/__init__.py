"""A running monitor: the engine with a clock, a lock and its background work."""
