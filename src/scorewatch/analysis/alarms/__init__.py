"""Alarms and change points, as pure steps from a snapshot and a state to a new state."""
