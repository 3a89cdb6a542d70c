"""Log files as events: `log` reads them, `evaluate` counts them, and `send` posts them to a server."""
