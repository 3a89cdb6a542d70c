"""Forks a real server for each line on standard input, so that fifty starts cost one set of imports.

It prints each server's process id, and a second line when that server has died. Checkpoints come every few
batches, and a mark in the folder shows when one is being written.
"""

import os
import sys
from functools import partial
from pathlib import Path

import scorewatch.server.run  # noqa: F401
from scorewatch.cli.main import main
from scorewatch.service import local
from scorewatch.storage.journal import SqliteJournal

MARK = Path(sys.argv.pop(1))
save = SqliteJournal.save


def marked_save(journal, checkpoint):
    MARK.touch()
    save(journal, checkpoint)
    MARK.unlink()


SqliteJournal.save = marked_save
local.LocalService = partial(local.LocalService, checkpoint_bytes=40_000)

for _ in sys.stdin:
    if (child := os.fork()) == 0:
        main()
        os._exit(0)
    print(child, flush=True)
    os.waitpid(child, 0)
    print("gone", flush=True)
