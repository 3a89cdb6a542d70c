"""The image, the Compose file and the manifests. Nothing here needs a Docker engine or a cluster."""

import json
import re
import shutil
import sys
import zipfile
from pathlib import PurePosixPath

import pytest
import yaml

from scorewatch.config import load_config
from tests.deploy.shipped import DEPLOY, GRAFANA, alertmanager_with_examples
from tests.deploy.validators import check_compose, check_manifests, compose_config, mounts_of, read_yaml, run
from tests.support.needs import ROOT, program
from tests.support.servers import Server

SECRETS = {"SCOREWATCH_TOKEN": "one secret", "GRAFANA_PASSWORD": "another"}
KUBERNETES = DEPLOY / "kubernetes"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text(encoding="utf-8").replace("\\\n", "")


def instructions(name):
    return re.findall(rf"(?m)^{name} (.*)$", DOCKERFILE)


def test_the_files_that_the_image_copies_make_a_whole_wheel(tmp_path):
    sources = [name for line in instructions("COPY") if "--from" not in line for name in line.split()[:-1]]
    allowed = re.findall(r"(?m)^!(.*)$", (ROOT / ".dockerignore").read_text(encoding="utf-8"))
    assert sorted(sources) == sorted(allowed)
    for name in sources:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, tmp_path)
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", cwd=tmp_path)
    source = tmp_path / "src"
    files = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert files <= set(wheel.namelist())


def test_the_image_runs_as_the_user_that_owns_its_data_and_that_the_pod_names():
    pod = read_yaml(KUBERNETES / "statefulset.yaml")["spec"]["template"]["spec"]["securityContext"]
    assert instructions("USER") == [f"{pod['runAsUser']}:{pod['runAsGroup']}"]
    assert pod["runAsUser"] != 0
    assert f"--owner {pod['runAsUser']} --group {pod['fsGroup']} /data" in DOCKERFILE


def test_the_health_check_and_the_probes_pass_without_the_token(tmp_path):
    (container,) = read_yaml(KUBERNETES / "statefulset.yaml")["spec"]["template"]["spec"]["containers"]
    _, *check = json.loads(instructions("HEALTHCHECK")[0].partition(" CMD ")[2])
    with Server(tmp_path, (KUBERNETES / "scorewatch.toml").read_text(encoding="utf-8"), "a token") as server:
        command = [sys.executable, *(part.replace("8790", str(server.port)) for part in check)]
        run(*command)
        with pytest.raises(AssertionError):
            run(*(part.replace("/readyz", "/metrics") for part in command))
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            assert server.http.request("GET", server.url + container[probe]["httpGet"]["path"]).status == 200


def test_the_example_settings_load_once_uncommented(tmp_path):
    text = (DEPLOY / "scorewatch.toml").read_text(encoding="utf-8")
    (tmp_path / "example.toml").write_text(re.sub(r"(?m)^# (?=\[|\w+ = )", "", text), encoding="utf-8")
    assert load_config(DEPLOY / "scorewatch.toml").models == {}
    assert load_config(tmp_path / "example.toml").models["fraud"].alarms.recall_floor == 0.7


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_secret(missing):
    with pytest.raises(AssertionError, match=missing):
        compose_config(DEPLOY / "compose.yaml", **SECRETS | {missing: ""})


@pytest.mark.parametrize("folder", [".", "kafka"])
def test_a_receivers_variable_reaches_the_server_and_no_other_container(folder, tmp_path):
    shutil.copy(DEPLOY / folder / "compose.yaml", tmp_path)
    (tmp_path / ".env").write_text("ANY_NAME=pagerduty://key@token/a?region=eu&image=no\n", encoding="utf-8")
    services = compose_config(tmp_path / "compose.yaml", **SECRETS)["services"]
    found = {name: own.get("environment", {}).get("ANY_NAME") for name, own in services.items()}
    assert found == dict.fromkeys(services) | {"scorewatch": "pagerduty://key@token/a?region=eu&image=no"}


@pytest.mark.parametrize(("extras", "installed"), [("", ".[notify]"), ("kafka", ".[notify,kafka]")])
def test_the_image_has_the_notify_extra(extras, installed):
    argument = instructions("RUN")[0].split()[-1]
    assert run("/bin/sh", "-c", f"echo {argument}", env={"EXTRAS": extras}).strip() == installed


def test_the_compose_services_find_their_files_and_each_other():
    services = check_compose(DEPLOY / "compose.yaml", **SECRETS)["services"]
    written = read_yaml(DEPLOY / "compose.yaml")
    addresses = {f"{name}:{own['ports'][0].rpartition(':')[2]}" for name, own in written["services"].items()}

    def on_host(service, path):
        mounts = mounts_of(services[service])
        (target,) = [own for own in mounts if PurePosixPath(path).is_relative_to(own)]
        found = mounts[target] / PurePosixPath(path).relative_to(target)
        assert found.exists(), path
        return found

    def config_of(service):
        return read_yaml(on_host(service, services[service]["command"][0].removeprefix("--config.file=")))

    on_host("scorewatch", services["scorewatch"]["environment"]["SCOREWATCH_CONFIG"])
    assert config_of("alertmanager")["receivers"]

    prometheus = config_of("prometheus")
    (job,), (alertmanager,) = prometheus["scrape_configs"], prometheus["alerting"]["alertmanagers"]
    assert {*job["static_configs"][0]["targets"], *alertmanager["static_configs"][0]["targets"]} <= addresses
    (secret,) = written["services"]["prometheus"]["secrets"]
    assert job["authorization"]["credentials_file"] == f"/run/secrets/{secret}"
    for variables, scraped_with in [
        (SECRETS, "SCOREWATCH_TOKEN"),
        (SECRETS | {"SCOREWATCH_READ_TOKEN": "a third"}, "SCOREWATCH_READ_TOKEN"),
    ]:
        resolved = compose_config(DEPLOY / "compose.yaml", **variables)
        assert resolved["services"]["scorewatch"]["environment"][scraped_with] == variables[scraped_with]
        # Compose 1 has no secrets from the environment.
        if "file" not in resolved["secrets"][secret]:
            assert resolved["secrets"][secret]["environment"] == scraped_with

    provisioning = "/etc/grafana/provisioning"
    (source,) = read_yaml(on_host("grafana", f"{provisioning}/datasources/prometheus.yml"))["datasources"]
    assert source["url"].removeprefix("http://") in addresses
    assert source["jsonData"]["timeInterval"] == prometheus["global"]["scrape_interval"]
    (provider,) = read_yaml(on_host("grafana", f"{provisioning}/dashboards/scorewatch.yml"))["providers"]
    assert on_host("grafana", provider["options"]["path"]).samefile(GRAFANA / "dashboards")
    on_host("grafana", services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])


def test_promtool_accepts_the_configuration_and_the_operators_rules(tmp_path):
    promtool = program("promtool")
    # The token's file exists only in the container.
    run(promtool, "check", "config", "--syntax-only", DEPLOY / "prometheus" / "prometheus.yml")
    groups = read_yaml(KUBERNETES / "monitoring" / "prometheusrule.yaml")["spec"]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(groups), encoding="utf-8")
    assert "SUCCESS" in run(promtool, "check", "rules", "--lint-fatal", tmp_path / "rules.yml")


def test_alertmanager_accepts_its_examples_and_routes_by_severity(tmp_path):
    amtool, shipped = program("amtool"), DEPLOY / "alertmanager" / "alertmanager.yml"
    (tmp_path / "examples.yml").write_text(yaml.safe_dump(alertmanager_with_examples()), encoding="utf-8")
    run(amtool, "check-config", shipped, tmp_path / "examples.yml")
    routes = {
        "severity=critical": "page",
        "severity=warning": "ticket",
        "alertname=ScorewatchHeartbeat": "heartbeat",
        "alertname=ScorewatchAlarmAcknowledged": "nobody",
    }
    for label, receiver in routes.items():
        assert run(amtool, "config", "routes", "test", f"--config.file={shipped}", label).strip() == receiver


def test_the_manifests_are_valid_and_refer_to_what_exists():
    base, monitoring = (
        read_yaml(own / "kustomization.yaml") for own in (KUBERNETES, KUBERNETES / "monitoring")
    )
    files = [KUBERNETES / name for name in (*base["resources"], "secret.example.yaml")]
    found = {own["kind"]: own for own in check_manifests(files)}
    found |= {
        own["kind"]: own
        for own in (read_yaml(KUBERNETES / "monitoring" / name) for name in monitoring["resources"])
    }
    assert found.keys() == {"StatefulSet", "Service", "Secret", "ServiceMonitor", "PrometheusRule"}

    workload, service, secret = found["StatefulSet"]["spec"], found["Service"], found["Secret"]
    pod = workload["template"]
    (container,), (port,) = pod["spec"]["containers"], service["spec"]["ports"]
    assert workload["replicas"] == 1
    assert container["image"] == base["images"][0]["name"]
    assert service["spec"]["selector"] == workload["selector"]["matchLabels"] == pod["metadata"]["labels"]
    assert {own["name"]: own["containerPort"] for own in container["ports"]}[port["targetPort"]] == 8790

    mounts = {own["name"]: own["mountPath"] for own in container["volumeMounts"]}
    volumes = {own["name"]: own for own in pod["spec"]["volumes"]}
    (claim,), (settings,) = workload["volumeClaimTemplates"], base["configMapGenerator"]
    assert mounts.keys() == {*volumes, claim["metadata"]["name"]}
    assert f"SCOREWATCH_DATA_DIR={mounts[claim['metadata']['name']]}" in DOCKERFILE
    env = {own["name"]: own for own in container["env"]}
    assert volumes["config"]["configMap"]["name"] == settings["name"]
    assert env["SCOREWATCH_CONFIG"]["value"] == f"{mounts['config']}/{settings['files'][0]}"
    assert (KUBERNETES / settings["files"][0]).is_file()

    monitor = found["ServiceMonitor"]["spec"]
    (endpoint,) = monitor["endpoints"]
    assert monitor["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert endpoint["port"] == port["name"]
    name = secret["metadata"]["name"]
    assert env["SCOREWATCH_TOKEN"]["valueFrom"]["secretKeyRef"] == {"name": name, "key": "token"}
    for right in ("read", "write"):
        reference = env[f"SCOREWATCH_{right.upper()}_TOKEN"]["valueFrom"]["secretKeyRef"]
        assert reference == {"name": name, "key": f"{right}-token", "optional": True}
    assert endpoint["authorization"]["credentials"] == {"name": name, "key": "read-token"}
    assert secret["stringData"] == {"token": "", "read-token": "", "write-token": ""}


def test_the_validators_refuse_mistakes(tmp_path):
    misspelt = (
        (KUBERNETES / "statefulset.yaml").read_text(encoding="utf-8").replace("startupProbe", "startProbe")
    )
    (tmp_path / "set.yaml").write_text(misspelt, encoding="utf-8")
    with pytest.raises(AssertionError, match="startProbe"):
        check_manifests([tmp_path / "set.yaml"])
    for mistake, message in (
        ({"portz": []}, "portz"),
        ({"ports": ["80:80"]}, "publishes"),
        ({"volumes": ["./absent:/x"]}, "needs"),
    ):
        (tmp_path / "compose.yaml").write_text(yaml.safe_dump({"services": {"a": {"image": "a", **mistake}}}))
        with pytest.raises(AssertionError, match=message):
            check_compose(tmp_path / "compose.yaml")
