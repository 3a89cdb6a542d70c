"""Real servers and task queues, stopped in their usual way. Only the stop can deliver the 40 events."""

import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import pytest
import urllib3

from tests.sdk.helpers import TOKEN, until
from tests.support import needs
from tests.support.servers import environment

slow = pytest.mark.slow

COMMON = """
import os, pathlib, time
from scorewatch import Client

def connect():
    global client
    client = Client(flush_interval=3600, spool_dir=os.environ.get("SPOOL"))

def log(id):
    client.log_prediction(os.environ["MODEL"], id, score=0.5)

if os.environ["MADE"] != "at startup":
    connect()
if os.environ["MADE"].startswith("and used"):
    log("warm-up")
if os.environ["MADE"].endswith("flushed"):
    assert client.flush() and client.report(os.environ["MODEL"])
"""

ASGI = """
import asyncio

async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        await receive()
        if os.environ["MADE"] == "at startup":
            connect()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        log("while shutting down")
        return await send({"type": "lifespan.shutdown.complete"})
    if scope["path"] == "/slow":
        pathlib.Path("busy").touch()
        await asyncio.sleep(0.4)
    # As FastAPI runs a route that is not async.
    await asyncio.to_thread(log, scope["path"])
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body"})
"""

WSGI = """
def application(environ, start_response):
    if "client" not in globals():
        connect()
    log(environ["PATH_INFO"])
    if environ["PATH_INFO"] == "/stuck":
        pathlib.Path("busy").touch()
        time.sleep(60)
    start_response("200 OK", [("Content-Length", "0"), ("Connection", "close")])
    return []

pathlib.Path(f"loaded-{os.getpid()}").touch()
"""

CELERY = """
import celery, celery.signals

app = celery.Celery(broker="filesystem://")
folders = dict.fromkeys(["data_folder_in", "data_folder_out", "control_folder"], "broker")
app.conf.broker_transport_options = {**folders, "polling_interval": 0.02}
app.conf.worker_prefetch_multiplier = 0
if os.environ["MADE"] == "at startup":
    celery.signals.worker_process_init.connect(lambda **_: connect(), weak=False)

@app.task
def predict(id):
    log(id)
    pathlib.Path(f"done-{id}").touch()

@celery.signals.worker_ready.connect
def send_tasks(**_):
    for id in range(int(os.environ["TASKS"])):
        predict.delay(id)
"""


@pytest.fixture
def host(tmp_path, real, model):
    """Runs a command beside `service.py`. FD in an argument is a listening socket's descriptor."""

    @contextmanager
    def host(source, made, *command, **variables):
        (tmp_path / "service.py").write_text(COMMON + source)
        settings = {"SCOREWATCH_URL": real.url, "SCOREWATCH_TOKEN": TOKEN, "MODEL": model, "MADE": made}
        # gunicorn puts a control socket in one of these.
        settings |= dict.fromkeys(["HOME", "XDG_RUNTIME_DIR"], str(tmp_path))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            process = subprocess.Popen(
                [sys.executable, *(part.replace("FD", str(listener.fileno())) for part in command)],
                cwd=tmp_path,
                env=environment(**settings, **variables),
                pass_fds=[listener.fileno()],
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
            process.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    return host


def get(process, path):
    with urllib3.PoolManager(timeout=60) as http:
        return http.request("GET", f"{process.url}/{path}").status


def serve(process, count):
    assert [get(process, id) for id in range(count)] == [200] * count


def begin_request(process, path, folder):
    def request():
        with suppress(urllib3.exceptions.HTTPError):
            urllib3.request("GET", f"{process.url}/{path}", timeout=60, retries=False)

    threading.Thread(target=request, daemon=True).start()
    until((folder / "busy").exists)


def stop(process, number=signal.SIGTERM):
    process.send_signal(number)
    return process.wait(60)


def warm_ups(made):
    return int(made.startswith("and used"))


UVICORN = "uvicorn service:app --fd FD"
GUNICORN = "gunicorn service:app --bind fd://FD --workers 2 --worker-class uvicorn.workers.UvicornWorker"


@pytest.mark.parametrize(
    ("command", "made", "status"),
    [
        (UVICORN, "at import", -signal.SIGTERM),
        (UVICORN, "at startup", -signal.SIGTERM),
        pytest.param(f"{UVICORN} --workers 2", "at import", 0, marks=slow),
        pytest.param(f"{UVICORN} --loop asyncio", "and used at import", -signal.SIGTERM, marks=slow),
        (GUNICORN, "at startup", 0),
        pytest.param(GUNICORN, "at import", 0, marks=slow),
        (f"{GUNICORN} --preload", "and used at import", 0),
        pytest.param(f"{GUNICORN} --preload", "at import", 0, marks=slow),
        pytest.param(f"{GUNICORN} --preload", "at startup", 0, marks=slow),
    ],
)
@pytest.mark.thinned(4)
def test_asgi_servers_with_a_request_still_running(host, tmp_path, real, model, command, made, status):
    needs.module("uvicorn"), needs.module(command.split()[0])
    with host(ASGI, made, "-m", *command.split()) as process:
        serve(process, 38 - warm_ups(made))
        begin_request(process, "slow", tmp_path)
        assert stop(process) == status
    assert real.predictions(model) == 40


@pytest.mark.parametrize(
    "options",
    [
        "--preload --max-requests 10",
        pytest.param("--worker-class gevent", marks=slow),
        pytest.param("--worker-class gevent --preload", marks=slow),
        pytest.param("--threads 4", marks=slow),
    ],
)
def test_gunicorn_with_wsgi_workers(host, real, model, options):
    command = f"-m {needs.module('gunicorn')} service --bind fd://FD --workers 2 {options}"
    with host(WSGI, "and used at import", *command.split()) as process:
        serve(process, 39)
        assert stop(process) == 0
    assert real.predictions(model) == 40


def uwsgi(options):
    run = f"import {needs.module('pyuwsgi')}; pyuwsgi.run()"
    return "-c", run, *f"--http-socket fd://FD --module service --processes 2 {options}".split()


@pytest.mark.parametrize(
    ("options", "made", "spooled"),
    [
        ("--master", "and used at import", False),
        ("--master --max-requests 10", "and used at import and flushed", True),
        pytest.param("--master", "at import", False, marks=slow),
        pytest.param("--master", "at startup", False, marks=slow),
        pytest.param("--master", "and used at import", True, marks=slow),
        pytest.param("--master --lazy-apps", "and used at import", False, marks=slow),
        pytest.param("--master --threads 4", "at import", False, marks=slow),
    ],
)
def test_uwsgi(host, tmp_path, real, model, options, made, spooled):
    spool = str(tmp_path / "spool") if spooled else None
    with host(WSGI, made, *uwsgi(options), SPOOL=spool) as process:
        # uWSGI hangs if it is stopped while a worker is still importing.
        until(lambda: len(list(tmp_path.glob("loaded-*"))) > ("lazy" in options))
        serve(process, 40 - warm_ups(made))
        assert stop(process, signal.SIGINT) == 0
    assert real.predictions(model) == 40


def test_uwsgi_stopped_in_mid_request(host, tmp_path, real, model):
    with host(WSGI, "at import", *uwsgi("--master --die-on-term")) as process:
        serve(process, 39)
        begin_request(process, "stuck", tmp_path)
        assert stop(process) == 0
    assert real.predictions(model) == 40


@pytest.mark.parametrize(
    ("made", "options"),
    [
        ("and used at import", "--max-tasks-per-child 9"),
        pytest.param("at import", "--max-tasks-per-child 5", marks=slow),
        pytest.param("at startup", "--max-tasks-per-child 5", marks=slow),
        pytest.param("at import", "", marks=slow),
    ],
)
def test_celery_prefork(host, tmp_path, real, model, made, options):
    (tmp_path / "broker").mkdir()
    command = f"-m {needs.module('celery')} --app service worker --concurrency 3 {options}"
    tasks = 40 - warm_ups(made)
    with host(CELERY, made, *command.split(), TASKS=str(tasks)) as process:
        until(lambda: len(list(tmp_path.glob("done-*"))) == tasks)
        assert stop(process) == 0
    assert real.predictions(model) == 40
