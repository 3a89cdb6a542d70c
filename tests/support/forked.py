"""Runs the command in a fork of a process that has imported the server, which is most of a start's cost."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.support.preloaded"])


def _run(arguments, variables, output_files, prepare):
    from scorewatch.__main__ import main

    for stream, path in enumerate(output_files, 1):
        with path.open("ab") as file:
            os.dup2(file.fileno(), stream)
    os.environ.clear()
    os.environ.update(variables)
    time.tzset()
    sys.argv = ["scorewatch", *arguments]
    if prepare:
        prepare()
    main()


class ForkedCommand:
    """It has the calls of a Popen that the tests use. `prepare` is called in the fork, before the command."""

    def __init__(self, arguments, variables, stdout, stderr, prepare=None):
        self.args = list(map(str, arguments))
        self._process = _CONTEXT.Process(
            target=_run, args=(self.args, variables, (stdout, stderr), prepare), daemon=True
        )
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)
