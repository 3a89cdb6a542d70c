"""Real programs that fork, spawn and exit. Their flush interval is an hour, so only the exit can deliver."""

import pytest

from tests.sdk.helpers import run_script


def test_a_client_loads_nothing_heavy_and_delivers_at_exit(tmp_path, real, model):
    source = """
        import atexit, sys
        from scorewatch import Client

        atexit.register(lambda: client.log_prediction(sys.argv[1], "from an exit handler", score=0.5))
        client = Client(flush_interval=3600)
        client.log_prediction(sys.argv[1], "one", score=0.5)
        client.log_predictions(sys.argv[1], range(1000), score=0.5)
        print(*{"numpy", "pandas", "polars", "scipy", "river", "fastapi", "filelock"} & set(sys.modules))
    """
    assert run_script(tmp_path, source, real.url, model) == ("\n", "")
    assert real.predictions(model) == 1002


def test_an_exit_handler_may_flush_and_then_log(tmp_path, real, model):
    source = """
        import atexit, sys
        from scorewatch import Client

        @atexit.register
        def log_the_rest():
            for id in range(1, 4):
                client.flush()
                client.log_prediction(sys.argv[1], id, score=0.5)

        client = Client(flush_interval=3600)
        client.log_prediction(sys.argv[1], 0, score=0.5)
    """
    assert run_script(tmp_path, source, real.url, model) == ("", "")
    assert real.predictions(model) == 4


@pytest.mark.parametrize("earlier", [0, 3])
def test_an_exit_handler_that_runs_after_the_clients_own_may_log(tmp_path, real, model, earlier):
    source = """
        import atexit, sys
        import scorewatch

        atexit.register(lambda: client.log_prediction(sys.argv[1], "last", score=0.5))
        client = scorewatch.Client(flush_interval=3600)
        for id in range(int(sys.argv[2])):
            client.log_prediction(sys.argv[1], id, score=0.5)
    """
    assert run_script(tmp_path, source, real.url, model, earlier) == ("", "")
    assert real.predictions(model) == earlier + 1


def test_a_signal_handler_can_close_while_its_thread_holds_a_log_handler(tmp_path, real, model):
    source = """
        import logging, signal, sys, threading
        from scorewatch import Client, sdk

        sdk.notices._TURN_SECONDS = 0.05
        client, sender_is_logging = Client(flush_interval=0.01), threading.Event()
        logging.getLogger("scorewatch").addFilter(lambda record: sender_is_logging.set() or True)
        logging.getLogger().addHandler(handler := logging.StreamHandler())
        signal.signal(signal.SIGTERM, lambda *_: client.close(timeout=0))
        with handler.lock:
            client.log_prediction(sys.argv[1], 1, score=7)
            sender_is_logging.wait()
            signal.raise_signal(signal.SIGTERM)
        print(client.stats.rejected)
    """
    assert run_script(tmp_path, source, real.url, model)[0] == "1\n"


def test_gevent_patching_after_the_import(tmp_path, real, model):
    """The order of `gunicorn --preload --worker-class gevent`."""
    source = """
        import sys, warnings
        from scorewatch import Client

        client = Client(flush_interval=3600)
        from gevent import monkey

        warnings.simplefilter("ignore")
        monkey.patch_all()
        client.log_prediction(sys.argv[1], 1, score=0.5)
        assert client.flush()
    """
    run_script(tmp_path, source, real.url, model)
    assert real.predictions(model) == 1


@pytest.mark.parametrize("spooled", [False, True])
def test_gevent_threads_that_outlive_a_fork_leave_the_parents_events_alone(tmp_path, proxy, model, spooled):
    source = """
        from gevent import monkey
        monkey.patch_all()
        import os, sys, time
        from scorewatch import Client

        client = Client(flush_interval=0.2, spool_dir=sys.argv[2] or None)
        client.log_prediction(sys.argv[1], "parent", score=0.5)
        if not (child := os.fork()):
            time.sleep(0.4)
            client.log_prediction(sys.argv[1], "child", score=0.5)
            os._exit(not client.flush())
        assert os.waitpid(child, 0)[1] == 0 and client.flush()
    """
    assert run_script(tmp_path, source, proxy.url, model, tmp_path / "spool" if spooled else "") == ("", "")
    assert sorted(event["id"] for request in proxy.requests for event in request.json) == ["child", "parent"]


def test_the_exit_is_bounded_and_says_what_was_lost(tmp_path, proxy, model):
    proxy.rule = proxy.stall
    source = """
        import sys
        from scorewatch import Client
        from scorewatch.sdk import lifecycle

        lifecycle.CLOSE_SECONDS = 0.1
        Client(timeout=600).log_labels(sys.argv[1], range(7), 1)
    """
    _, log = run_script(tmp_path, source, proxy.url, model)
    assert f"7 events of model '{model}' dropped" in log


def test_the_exit_saves_to_the_spool_for_the_next_run(tmp_path, down, real, model):
    source = """
        import sys
        from scorewatch import Client

        client = Client(flush_interval=3600, spool_dir=sys.argv[2])
        client.log_prediction(sys.argv[1], sys.argv[3], score=0.5)
    """
    _, log = run_script(tmp_path, source, down.url, model, tmp_path / "spool", "first")
    assert "1 event left in the spool" in log
    assert run_script(tmp_path, source, real.url, model, tmp_path / "spool", "second") == ("", "")
    assert real.predictions(model) == 2
    assert not list((tmp_path / "spool").iterdir())


def test_two_forked_workers_add_up(tmp_path, proxy, real, model):
    source = """
        import multiprocessing, sys
        from scorewatch import Client

        client, model = Client(flush_interval=3600), sys.argv[1]

        def work(name, right, wrong):
            assert client.stats.pending == 0
            for id, label in enumerate([1] * right + [0] * wrong):
                client.log_prediction(model, f"{name}-{id}", predicted=1)
                client.log_label(model, f"{name}-{id}", label)

        client.log_prediction(model + "-parent", "queued at the fork", predicted=1)
        for arguments in [("a", 9, 1), ("b", 0, 2)]:
            worker = multiprocessing.get_context("fork").Process(target=work, args=arguments)
            worker.start()
            worker.join()
            assert worker.exitcode == 0
    """
    run_script(tmp_path, source, proxy.url, model)
    report = real.report(model)
    assert (report["counts"]["labelled"], report["metrics"]["accuracy"]["value"]) == (12, 0.75)
    assert sum("-parent" in request.path for request in proxy.requests) == 1
    assert len({request.headers["Scorewatch-Client"] for request in proxy.requests}) == 3


@pytest.mark.parametrize(
    ("method", "spooled"), [("fork", False), ("fork", True), ("spawn", False), ("forkserver", True)]
)
@pytest.mark.thinned(3)
def test_pools_and_processes(tmp_path, real, model, method, spooled):
    source = """
        import multiprocessing, sys, threading, time
        from concurrent.futures import ProcessPoolExecutor
        from scorewatch import Client

        model, method, spool = sys.argv[1:]
        shared = Client(flush_interval=3600, spool_dir=spool or None)

        def log(id, client=shared):
            client.log_prediction(model, id, score=0.5)

        def log_from_a_late_thread(client):
            log("early", client)
            threading.Thread(target=lambda: (time.sleep(0.1), log("late", client))).start()

        if __name__ == "__main__":
            context = multiprocessing.get_context(method)
            # Leaving this block terminates the workers.
            with context.Pool(2) as pool:
                pool.map(log, range(20))
                pool.starmap(log, [(id, shared) for id in range(20, 40)], chunksize=1)
            with ProcessPoolExecutor(1, context) as executor:
                list(executor.map(log, range(40, 60)))
            process = context.Process(target=log_from_a_late_thread, args=(shared,))
            process.start()
            process.join()
    """
    _, log = run_script(tmp_path, source, real.url, model, method, tmp_path / "spool" if spooled else "")
    assert real.predictions(model) == 62, log


def test_forking_while_other_threads_log(tmp_path, real, model):
    source = """
        import os, sys, threading
        from scorewatch import Client

        client, model = Client(flush_interval=0.001, max_queue=1000), sys.argv[1]
        done = threading.Event()

        def keep_logging():
            while not done.is_set():
                client.log_labels(model + "-busy", range(100), 1)

        thread = threading.Thread(target=keep_logging)
        thread.start()
        for id in range(15):
            if (child := os.fork()) == 0:
                client.log_prediction(model, id, score=0.5)
                os._exit(0 if client.flush() else 1)
            assert os.waitpid(child, 0)[1] == 0
        done.set()
    """
    run_script(tmp_path, source, real.url, model)
    assert real.predictions(model) == 15
