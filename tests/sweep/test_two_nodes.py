"""A real head and worker, from cluster/two-nodes.sh. The last test kills the worker."""

import json
import re
import secrets
import subprocess
from types import SimpleNamespace

import psutil
import pytest
import requests

from tests.sweep.support import (
    ROOT,
    Traps,
    estimates,
    free_port,
    kill,
    run,
    started,
    survivors,
    until,
    with_private_disk,
)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, reference):
    traps, token = Traps(tmp_path_factory.mktemp("traps")), secrets.token_hex(32)
    port, dashboard, metrics = free_port(), free_port(), free_port()
    variables = traps.variables | {
        "PORT": str(port),
        "DASHBOARD_PORT": str(dashboard),
        "METRICS_PORT": str(metrics),
        "RAY_AUTH_TOKEN": token,
        "RAY_metrics_report_interval_ms": "1000",
        "RAY_health_check_period_ms": "1000",  # notice a dead node in 5 seconds, not 15
    }
    url, headers = f"http://127.0.0.1:{dashboard}", {"Authorization": f"Bearer {token}"}

    def listed(kind):
        reply = requests.get(f"{url}/api/v0/{kind}?limit=1000", headers=headers, timeout=60)
        return reply.json()["data"]["result"]["result"]

    with started(ROOT / "cluster/two-nodes.sh", variables=variables) as script:
        lines = [script.stdout.readline() for _ in range(4)]
        assert lines[-1].startswith("Ready"), "".join([*lines, script.stdout.read()])
        yield SimpleNamespace(
            traps=traps,
            url=url,
            headers=headers,
            metrics=metrics,
            address=f"127.0.0.1:{port}",
            variables={"RAY_AUTH_TOKEN": token},
            listed=listed,
            nodes={node["node_name"]: node["node_id"] for node in listed("nodes")},
            worker=psutil.Process(int(lines[1].split()[-1])),
        )
        family, bystander = script.children(recursive=True), subprocess.Popen(["sleep", "600"])
        script.terminate()
        script.finish()
        assert bystander.poll() is None
        bystander.kill()
        bystander.wait()
        assert not survivors(family, seconds=30)


def submit(cluster, job, out, *options):
    """The line in docs/clusters.md."""
    ray = "ray", "job", "submit", "--address", cluster.url, "--working-dir", job.parent
    words = *ray, *options, "--", "ragirl", "sweep", job.name, "--out", out
    return started(*words, variables=cluster.variables)


def test_the_cluster_wants_its_token(cluster):
    assert requests.get(f"{cluster.url}/api/jobs/", timeout=60).status_code == 401


def test_a_ray_start_cluster_calls_the_hosts_that_the_manual_names(cluster):
    hosts = {"169.254.169.254", "metadata.google.internal", "usage-stats.ray.io"}
    until(lambda: cluster.traps.requests() >= hosts, "the stubbed requests")
    assert cluster.traps.requests() == hosts
    assert all(host in (ROOT / "docs/clusters.md").read_text() for host in hosts)


def test_ray_job_stop_leaves_the_run_marked_as_stopped(cluster, job, moved):
    min(moved.glob("experts/*/result-*")).unlink()
    cluster.traps.set("invert")
    with submit(cluster, job, moved, "--submission-id", "brief") as submitted:
        held = cluster.traps.caught("invert", submitted.running)
        requests.post(f"{cluster.url}/api/jobs/brief/stop", headers=cluster.headers, timeout=60)
        submitted.finish()
    assert json.loads((moved / "status.json").read_text())["state"] == "stopped"
    assert not survivors([held], seconds=30)


def test_an_output_in_the_working_directory_is_refused(cluster, job):
    with submit(cluster, job, "runs/small") as submitted:
        status, text = submitted.finish()
    assert status != 0
    assert "inside Ray's copy of the working directory" in text


def test_a_folder_that_the_nodes_do_not_share_is_refused_before_training(cluster, job, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    cluster.traps.visits()
    script = f"ragirl sweep {job} --out {disk}/out --address {cluster.address}"
    status, text = run(*with_private_disk(disk, "10m", script), variables=cluster.variables)
    assert (status, "does not share" in text) == (2, True), text
    assert not cluster.traps.visits()


def test_a_submitted_job_uses_both_nodes_outlives_the_worker_and_matches_a_local_run(
    cluster, job, reference, tmp_path
):
    def metrics():
        urls = (f"http://127.0.0.1:{cluster.metrics + node}" for node in (0, 1))
        return "".join(requests.get(url, headers=cluster.headers, timeout=60).text for url in urls)

    cluster.traps.set("ppo")  # holds one node, so the other has to work
    for node in cluster.nodes.values():
        cluster.traps.set("sample", node)
    with submit(cluster, job, tmp_path / "out") as submitted:
        held = cluster.traps.caught("ppo", submitted.running)
        gauge = r'ray_ragirl_variance{.*expert="coins-mean-variance-.*run="small"'
        until(lambda: re.search(gauge, metrics()), "an expert's metrics")
        until(lambda: len(list(tmp_path.glob("out/policies/*"))) == 3, "the other node")
        held.kill()
        sampling = [cluster.traps.caught("sample", submitted.running) for _ in cluster.nodes]
        kill([cluster.worker, *cluster.worker.children(recursive=True), *sampling])
        status, text = submitted.finish()
    assert status == 0, text
    assert "2 CPUs on 2 nodes" in text and re.search(r"\] inverted +trading-", text)
    assert estimates(tmp_path / "out") == estimates(reference.out)
    trained = {visit["node"] for visit in cluster.traps.visits() if visit["stage"] == "train"}
    assert trained == set(cluster.nodes.values())
    names = {task["name"] for task in cluster.listed("tasks")}
    assert any(re.fullmatch(r"sample trading-mean-volatility-20-s0-\w+ 2/2", n) for n in names)
    states = {node["node_name"]: node["state"] for node in cluster.listed("nodes")}
    assert states == {"head": "ALIVE", "worker": "DEAD"}
