"""One folder for each kind of model, with all that differs between them. `base.Task` is the interface."""
