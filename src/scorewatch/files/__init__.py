"""Log files as events.

`readers/` opens a file of any format as a table of text. `columns/` decides what each column means.
`log` puts the two together as batches of events, which `evaluate` counts and `send` posts to a server.
"""
