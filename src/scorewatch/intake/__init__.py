"""From what a user sent to checked columns. Nothing here knows a model or its state."""
