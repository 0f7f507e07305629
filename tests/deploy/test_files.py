"""Docker, Kubernetes and Grafana do not run in tests, so their files are checked instead."""

import itertools
import re
import subprocess
import sys
import tomllib

import kubernetes_validate
import pytest
import yaml

from tests.deploy.files import COMPOSE, DASHBOARD, DEPLOY, DOCKERFILE, ROOT, manifests, pods
from tests.prometheus import promtool

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
EVERY_MANIFEST = manifests(*(path.name for path in (DEPLOY / "kubernetes").iterdir()))


def test_compose_follows_its_schema():
    schema = ["--builtin-schema", "vendor.compose-spec"]
    command = [sys.executable, "-m", "check_jsonschema", *schema, DEPLOY / "compose.yaml"]
    subprocess.run(command, check=True)


def test_compose_publishes_on_loopback_and_mounts_what_exists():
    for service in COMPOSE["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        for source in (volume.split(":")[0] for volume in service.get("volumes", [])):
            assert source in COMPOSE["volumes"] or (DEPLOY / source).is_dir()


def test_prometheus_scrapes_the_compose_service():
    path = DEPLOY / "prometheus/prometheus.yml"
    promtool("check", "config", path)
    [job] = yaml.safe_load(path.read_text())["scrape_configs"]
    [service, port] = job["static_configs"][0]["targets"][0].split(":")
    assert COMPOSE["services"][service]["ports"][0].endswith(f":{port}")
    assert f"EXPOSE {port}" in DOCKERFILE


@pytest.mark.parametrize("version", ["1.30", kubernetes_validate.utils.latest_version()])
def test_manifests_follow_their_schemas(version):
    for manifest in EVERY_MANIFEST:
        kubernetes_validate.validate(manifest, version, strict=True)


def test_pods_suit_the_image():
    [user] = re.findall(r"^USER ([1-9]\d*):", DOCKERFILE, re.MULTILINE)
    [folder] = re.findall(r"^VOLUME (\S+)", DOCKERFILE, re.MULTILINE)
    assert DOCKERFILE.rpartition("WORKDIR ")[2].split()[0] == folder
    for pod in pods(EVERY_MANIFEST).values():
        [container] = pod["spec"]["containers"]
        assert container["image"] == f"streamlin:{PROJECT['project']['version']}"
        assert [mount["mountPath"] for mount in container["volumeMounts"]] == [folder]
        assert pod["spec"]["securityContext"]["fsGroup"] == int(user)
        assert pod["spec"]["enableServiceLinks"] is False


def test_services_select_a_pod():
    labels = [pod["metadata"]["labels"] for pod in pods(EVERY_MANIFEST).values()]
    services = [manifest for manifest in EVERY_MANIFEST if manifest["kind"] == "Service"]
    assert services and all(service["spec"]["selector"] in labels for service in services)


def test_the_image_gets_what_the_package_is_built_from():
    allowed = set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    folders = PROJECT["tool"]["setuptools"]["package-dir"].values()
    assert allowed == {"pyproject.toml", PROJECT["project"]["readme"], *folders}
    [extras] = re.findall(r"'\.\[([\w,]+)\]'", DOCKERFILE)
    assert set(extras.split(",")) <= PROJECT["project"]["optional-dependencies"].keys()


def test_panels_do_not_overlap_and_use_the_chosen_data_source():
    cells = []
    for panel in DASHBOARD["panels"]:
        x, y, width, height = (panel["gridPos"][key] for key in "xywh")
        cells += itertools.product(range(x, x + width), range(y, y + height))
        assert x + width <= 24
        assert panel["type"] == "row" or panel["datasource"]["uid"] == "${datasource}"
    assert len(cells) == len(set(cells))
