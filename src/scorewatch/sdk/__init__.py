"""The Python client. An event goes client -> rows or columns -> outbox -> (spool) -> sender -> transport."""
