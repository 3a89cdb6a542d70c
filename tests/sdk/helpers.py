import subprocess
import sys
import textwrap

from tests.support.servers import environment, wait_for

TOKEN = "s3cret-token-for-sdk-tests"


def until(condition):
    return wait_for(condition, "the client", pause=0.01)


def fates(client):
    """sent, rejected, dropped, pending"""
    return tuple(client.stats.to_dict().values())


def log_scores(client, model, ids):
    for id in ids:
        client.log_prediction(model, id, score=0.9)


def start_script(folder, source, url, *arguments, **options):
    """Run a program as a user would, with the server named in its environment."""
    path = folder / "program.py"
    path.write_text(textwrap.dedent(source))
    return subprocess.Popen(
        [sys.executable, path, *map(str, arguments)],
        env=environment(SCOREWATCH_URL=url, SCOREWATCH_TOKEN=TOKEN),
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        **options,
    )


def run_script(folder, source, url, *arguments):
    """Its output and its log."""
    with start_script(folder, source, url, *arguments) as process:
        try:
            output, log = process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode == 0, log
    return output, log
