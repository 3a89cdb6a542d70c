"""Forks a real server for each line on standard input, so that fifty starts cost one set of imports.

It prints each server's process id, and a second line when that server has died. Checkpoints come every few
batches, and a mark in the folder shows when one is being written, or a file of the join.
"""

import os
import sys
import threading
from functools import partial
from pathlib import Path

import scorewatch.server.run  # noqa: F401
from scorewatch.cli.main import main
from scorewatch.runs import files, space, tree
from scorewatch.service import local
from scorewatch.storage.journal import SqliteJournal

MARK, MARKED = Path(sys.argv.pop(1)), sys.argv.pop(1)


def marked(function, thread=""):
    def run(*arguments):
        if is_marked := threading.current_thread().name.startswith(thread):
            MARK.touch()
        function(*arguments)
        if is_marked:
            MARK.unlink(missing_ok=True)

    return run


if MARKED == "checkpoint":
    SqliteJournal.save = marked(SqliteJournal.save)
else:
    # So that these few events have files of their own, and are merged in the background.
    space.SMALL_BYTES, tree._INLINE_BYTES = 2_000, 20_000
    files.write = marked(files.write, {"move": "scorewatch-writer", "merge": "scorewatch-merge"}[MARKED])
local.LocalService = partial(local.LocalService, checkpoint_bytes=40_000)

for _ in sys.stdin:
    if (child := os.fork()) == 0:
        main()
        os._exit(0)
    print(child, flush=True)
    os.waitpid(child, 0)
    print("gone", flush=True)
