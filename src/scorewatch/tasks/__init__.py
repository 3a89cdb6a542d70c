"""One module a task: what it accepts, what it holds until the label, what it counts, and its metrics."""
