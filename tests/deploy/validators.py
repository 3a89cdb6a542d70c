"""Checks of Compose files and Kubernetes manifests that need no engine and no cluster."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile

import yaml

from tests.support.needs import program


def run(*command, **options):
    """The output of a command that must succeed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=240, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def read_yaml(path):
    return yaml.safe_load(Path(path).read_text(encoding="utf-8"))


def compose_config(file, **env):
    """The file as Compose resolves it, given only these variables. Raises AssertionError if it is refused."""
    compose, content = program("docker-compose"), read_yaml(file)
    if run(compose, "version", "--short").startswith("1."):
        # Compose 1 is older than these keys, so it checks the rest.
        content.pop("name", None)
        for service in content["services"].values():
            paths = [own["path"] for own in service.get("env_file", [])]
            service["env_file"] = [path for path in paths if (Path(file).parent / path).exists()]
        for secret in content.get("secrets", {}).values():
            if secret.pop("environment", None):
                secret["file"] = os.devnull
    variables = {"PATH": os.environ["PATH"], "HOME": os.environ.get("HOME", "/"), **env}
    # An empty file in place of the developer's own .env.
    with NamedTemporaryFile() as empty:
        options = ["--env-file", empty.name, "--file", "-", "config"]
        resolved = run(compose, *options, input=yaml.safe_dump(content), env=variables, cwd=Path(file).parent)
    return yaml.safe_load(resolved)


def mounts_of(service):
    """The path on the host of each bind mount of a resolved service, by its path in the container."""
    mounts = {}
    for volume in service.get("volumes", []):
        is_short = isinstance(volume, str)
        source, target = volume.split(":")[:2] if is_short else (volume.get("source"), volume["target"])
        if source and Path(source).is_absolute():
            mounts[target] = Path(source)
    return mounts


def check_compose(file, **env):
    """It is valid, what it mounts and builds from exists, and it publishes on loopback only."""
    config = compose_config(file, **env)
    for name, service in config["services"].items():
        paths = list(mounts_of(service).values())
        if build := service.get("build"):
            paths.append(Path(build["context"], build.get("dockerfile", "Dockerfile")))
        for path in paths:
            assert path.exists(), f"{name} needs {path}"
        for port in service.get("ports", []):
            host = port.split(":")[0] if isinstance(port, str) else port.get("host_ip")
            assert host == "127.0.0.1", f"{name} publishes {port}"
    return config


def check_manifests(paths):
    """Each object fits Kubernetes' strict schema for its kind; a kind with no schema fails. Returns them."""
    validator = Path(sys.executable).with_name("kubernetes-validate")
    output = run(validator, "--strict", *paths)
    objects = [
        found for path in paths for found in yaml.safe_load_all(Path(path).read_text(encoding="utf-8"))
    ]
    assert output.count(" passed for resource ") == len(objects), output
    return objects
