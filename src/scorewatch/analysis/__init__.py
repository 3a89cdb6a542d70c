"""Reports, drift and alarms: pure functions of a snapshot, which name no task."""
