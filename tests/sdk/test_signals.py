"""Scripts that a signal ends. Each stores its 40 events, and exits as it would with no client."""

import signal
import sys
import textwrap

import pytest

from tests.sdk.helpers import run_script, start_script
from tests.support import needs

TERM = signal.SIGTERM

START = """
import os, signal, sys, threading, time
from signal import SIG_DFL, SIGTERM

def log(ids=range(40), **settings):
    global client
    from scorewatch import Client

    client = Client(flush_interval=3600, **settings)
    for id in ids:
        client.log_prediction(sys.argv[1], id, score=0.5)

def log_last():
    client.log_prediction(sys.argv[1], "last", score=0.5)

def ready():
    print("ready", flush=True)

def wait():
    ready()
    time.sleep(600)

def raise_again(number, _frame):
    log_last()
    signal.signal(number, SIG_DFL)
    os.kill(os.getpid(), number)
    print("still here", flush=True)
"""
GEVENT = "from gevent import monkey; monkey.patch_all()\n"

SCRIPTS = {
    "no handler": ("log(); wait()", -TERM),
    "first used off the main thread": ("threading.Thread(target=lambda: (log(), wait())).start()", -TERM),
    "waiting in C": (
        "import ctypes; log(); libc = ctypes.CDLL(None); lock = ctypes.create_string_buffer(64)\n"
        "libc.pthread_mutex_lock(lock); ready(); libc.pthread_mutex_lock(lock)",
        -TERM,
    ),
    "an earlier handler raises it again": (
        "signal.signal(SIGTERM, raise_again); log(range(39)); wait()",
        -TERM,
    ),
    "a later handler raises it again": ("log(range(39)); signal.signal(SIGTERM, raise_again); wait()", -TERM),
    "a handler exits": ("log(); signal.signal(SIGTERM, lambda *_: sys.exit(3)); wait()", 3),
    "a handler calls os._exit": (
        "signal.signal(SIGTERM, lambda *_: (log_last(), os._exit(4))); log(range(39)); wait()",
        4,
    ),
    "a handler chains to what it found": (
        """
        log(range(39))
        assert signal.getsignal(SIGTERM) is SIG_DFL
        stopped = threading.Event()
        before = signal.signal(SIGTERM, lambda *given: (callable(before) and before(*given), stopped.set()))
        ready(); stopped.wait(); time.sleep(0.1); log_last()
        """,
        0,
    ),
    "asyncio handles it, drains and raises it again": (
        """
        import asyncio

        async def main():
            log(range(39))
            asyncio.get_running_loop().add_signal_handler(SIGTERM, (stopped := asyncio.Event()).set)
            ready()
            await stopped.wait()
            await asyncio.sleep(0.1)
            log_last()

        asyncio.run(main())
        signal.raise_signal(SIGTERM)
        """,
        -TERM,
    ),
    "it is ignored": (
        "signal.signal(SIGTERM, signal.SIG_IGN); log(range(39)); ready(); time.sleep(0.3); log_last()",
        0,
    ),
    "gevent, idle": ("log(); wait()", -TERM),
    "gevent, busy": ("log(); ready()\nwhile True: pass", -TERM),
    "gevent, a handler calls os._exit": ("log(); signal.signal(SIGTERM, lambda *_: os._exit(4)); wait()", 4),
    "gevent handles it": (
        """
        import gevent
        gevent.signal_handler(SIGTERM, (stopped := threading.Event()).set)
        log(range(39)); ready(); stopped.wait(); time.sleep(0.1); log_last()
        """,
        0,
    ),
}


def stopped(folder, source, url, model, number=TERM):
    """Signals the script once it is ready. Returns its exit status, its further output and its log."""
    with start_script(folder, source, url, model) as process:
        try:
            assert process.stdout.readline() == "ready\n", process.stderr.read()
            process.send_signal(number)
            output, log = process.stdout.read(), process.stderr.read()
            return process.wait(60), output, log
        finally:
            process.kill()


@pytest.mark.parametrize("name", SCRIPTS)
@pytest.mark.thinned(3)
def test_sigterm(tmp_path, real, model, name):
    script, status = SCRIPTS[name]
    source = START + textwrap.dedent(script)
    if name.startswith("gevent"):
        needs.module("gevent")
        source = GEVENT + source
    assert stopped(tmp_path, source, real.url, model) == (status, "", "")
    assert real.predictions(model) == 40


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGINT])
def test_the_other_stop_signals(tmp_path, real, model, number):
    source = START + f"signal.signal({int(number)}, SIG_DFL); log(); wait()"
    assert stopped(tmp_path, source, real.url, model, number) == (-number, "", "")
    assert real.predictions(model) == 40


@pytest.mark.parametrize(("handler", "status"), [("SIG_DFL", -TERM), ("lambda *_: os._exit(4)", 4)])
def test_every_call_that_returned_is_stored(tmp_path, real, model, handler, status):
    """Three threads log as the signal comes. The main one is mostly inside the client's lock."""
    source = f"""{START}
def keep_logging(name, features):
    for id in range(10**9):
        client.log_prediction(sys.argv[1], f"{{name}}{{id}}", score=0.5, features=features)
        os.write(1, b".")
        time.sleep(0.001 * (name != "main"))

signal.signal(SIGTERM, {handler})
log(["first"]); ready()
for name in "ab":
    threading.Thread(target=keep_logging, args=(name, None)).start()
keep_logging("main", dict.fromkeys("xyz", "long" * 50))
"""
    with start_script(tmp_path, source, real.url, model) as process:
        try:
            output = process.stdout.readline() + process.stdout.read(500)
            process.terminate()
            output += process.stdout.read()
            assert (process.wait(60), process.stderr.read()) == (status, "")
        finally:
            process.kill()
    # Each thread may have queued one more without living to say so.
    assert 0 <= real.predictions(model) - 1 - output.count(".") <= 3


def test_opting_out_leaves_the_process_as_it_was(tmp_path, real, model):
    source = START + textwrap.dedent("""
        before = signal.signal, signal.getsignal, os._exit
        log(shutdown_hooks=False)
        assert before == (signal.signal, signal.getsignal, os._exit)
        wait()
    """)
    assert stopped(tmp_path, source, real.url, model) == (-TERM, "", "")
    assert real.get(f"/v1/models/{model}/report").status == 404


@pytest.mark.parametrize("log_is_blocked", [False, True])
def test_a_silent_server_does_not_hold_the_process(tmp_path, proxy, model, log_is_blocked):
    proxy.rule = proxy.stall
    source = START + textwrap.dedent(f"""
        import logging
        from scorewatch.sdk import lifecycle

        lifecycle.CLOSE_SECONDS = 0.7
        logging.getLogger("scorewatch").addFilter(lambda _: time.sleep({600 * log_is_blocked}) or True)
        log(timeout=600); wait()
    """)
    status, _, log = stopped(tmp_path, source, proxy.url, model)
    assert (status, f"40 events of model '{model}' dropped" in log) == (-TERM, not log_is_blocked)


def test_a_signal_leaves_the_events_in_the_spool_while_the_server_is_down(tmp_path, down, real, model):
    logs = f"log(range(int(sys.argv[2:] == []) * 40), spool_dir={str(tmp_path / 'spool')!r})"
    status, _, log = stopped(tmp_path, f"{START}{logs}; wait()", down.url, model)
    assert (status, "40 events left in the spool" in log) == (-TERM, True)
    run_script(tmp_path, START + logs, real.url, model, "again")
    assert real.predictions(model) == 40


def test_a_signal_to_a_new_child_ends_only_the_child(tmp_path, real, model):
    source = START + textwrap.dedent("""
        log()
        for _ in range(30):
            if not (child := os.fork()):
                time.sleep(600)
            os.kill(child, SIGTERM)
            assert os.waitpid(child, 0)[1] == SIGTERM
    """)
    run_script(tmp_path, source, real.url, model)
    assert real.predictions(model) == 40


def test_a_terminated_multiprocessing_child(tmp_path, real, model):
    source = START + textwrap.dedent("""
        import multiprocessing

        context = multiprocessing.get_context("fork")
        logged = context.Event()
        child = context.Process(target=lambda: (log(), logged.set(), time.sleep(600)))
        child.start(); logged.wait(); child.terminate(); child.join()
        print(child.exitcode)
    """)
    assert run_script(tmp_path, source, real.url, model) == (f"{-TERM}\n", "")
    assert real.predictions(model) == 40


@pytest.mark.ci
def test_a_handler_may_interrupt_os_exit_at_any_line(tmp_path, real, model):
    """Celery's pool signals a child just as it leaves. Its handler restores the default, and exits."""
    source = START + textwrap.dedent("""
        import scorewatch.sdk.client

        def clean_up(*_):
            signal.signal(SIGTERM, SIG_DFL)
            sys.exit(1)

        def signal_at(line):
            def trace(frame, event, _):
                if event == "line" and next(lines) == line:
                    signal.raise_signal(SIGTERM)
                return trace

            lines = iter(range(10**9))
            sys.settrace(trace)

        for line in range(40):
            if not os.fork():
                try:
                    log([line])
                    signal.signal(SIGTERM, clean_up)
                    signal_at(line * (1 + line // 20))
                    os._exit(0)
                finally:
                    os._exit(0)
            assert os.wait()[1] == 0
    """)
    run_script(tmp_path, source, real.url, model)
    assert real.predictions(model) == 40


def test_a_second_signal_may_come_as_the_default_is_restored(tmp_path, real, model):
    source = START + textwrap.dedent("""
        import scorewatch.sdk.client

        for line in range(40):
            def trace(frame, event, _):
                if event == "line" and next(lines) == line:
                    os.kill(os.getpid(), SIGTERM)
                return trace

            if not os.fork():
                log([line])
                signal.signal(SIGTERM, lambda *_: None)
                lines = iter(range(10**9))
                sys.settrace(trace)
                signal.signal(SIGTERM, SIG_DFL)
                sys.settrace(None)
                os.kill(os.getpid(), SIGTERM)
                time.sleep(600)
            assert os.wait()[1] == SIGTERM
    """)
    run_script(tmp_path, source, real.url, model)
    assert real.predictions(model) == 40


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a parent-death signal")
def test_a_child_that_asked_to_be_killed_with_its_parent(tmp_path, real, model):
    """As a Celery child does. The kernel kills it when the thread that forked it ends."""
    source = START + textwrap.dedent("""
        import ctypes

        def fork():
            reader, writer = os.pipe()
            if not os.fork():
                ctypes.CDLL(None).prctl(1, ctypes.c_ulong(signal.SIGKILL))
                log(); os.write(writer, b"!"); time.sleep(600)
            os.read(reader, 1)

        (thread := threading.Thread(target=fork)).start()
        thread.join()
        print(os.wait()[1])
    """)
    assert run_script(tmp_path, source, real.url, model)[0] == "9\n"
    assert real.predictions(model) == 40
