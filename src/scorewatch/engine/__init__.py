"""The state of all models, as a pure function of the records applied to it: no clock, no I/O, no threads."""
