"""What a cluster has room for, and whether its nodes can do the job at all."""

from collections import Counter
from collections.abc import Iterable
from typing import Any
from uuid import uuid4

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ragirl_ray.errors import InputError
from ragirl_ray.store.folder import SCRATCH, Folder
from ragirl_ray.sweep.job import Bundle
from ragirl_ray.sweep.plan import Plan
from ragirl_ray.sweep.tasks import Failure

PROBE_SECONDS = 120


def copies(need: Bundle, node: Bundle) -> int:
    """How many times `need` fits on `node`."""
    return int(min(node.get(name, 0) // amount for name, amount in need.items()))


def task_options(bundle: Bundle) -> dict[str, Any]:
    names = {"CPU": "num_cpus", "GPU": "num_gpus", "memory": "memory"}
    custom = {name: amount for name, amount in bundle.items() if name not in names}
    return {names[name]: bundle[name] for name in names if name in bundle} | {"resources": custom}


def live_nodes() -> list[Bundle]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def spare_cpus(nodes: list[Bundle], trials: Iterable[Bundle]) -> float:
    """The cores left when as many of `trials` run as fit."""
    spare = sum(node.get("CPU", 0) for node in nodes)
    for shape, count in Counter(tuple(trial.items()) for trial in trials).items():
        need = dict(shape)
        spare -= need["CPU"] * min(count, sum(copies(need, node) for node in nodes))
    return max(spare, 0)


def check_resources(plans: list[Plan]) -> None:
    """Refuse work that no node could take, even one that an autoscaler may add."""
    config = ray._private.state.state.get_cluster_config()
    groups = config.node_group_configs if config else []
    # A node type's memory is often left to be measured when one starts.
    later = [{"memory": 2.0**60, **group.resources} for group in groups if group.max_count]
    nodes = live_nodes() + later
    for resources in {id(plan.resources): plan.resources for plan in plans}.values():
        for kind, need in resources:
            if not any(copies(need.bundle, node) for node in nodes):
                most = {name: max(node.get(name, 0) for node in nodes) for name in need.bundle}
                raise InputError(
                    f"resources.{kind}: no node can ever give {in_words(need.bundle)}. "
                    f"The most on any node is {in_words(most)}."
                )


def in_words(bundle: Bundle) -> str:
    return " and ".join(
        f"{amount / 2**30:.3g} GB of memory" if name == "memory" else f"{amount:g} {name}"
        for name, amount in bundle.items()
    )


def check_nodes(folder: Folder, plans: list[Plan]) -> None:
    """Every node must read and write the run folder, and build each user's environment."""
    users = list({id(p.expert.env): p for p in plans if p.expert.env.weights}.values())
    folder.write(marker := f"{SCRATCH}/{uuid4().hex}", b"")
    probes = {
        _probe.options(
            name="check node",
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
        ).remote(folder, marker, users if node["Resources"].get("CPU") else []): node
        for node in ray.nodes()
        if node["Alive"]
    }
    try:
        ray.wait(list(probes), num_returns=len(probes), timeout=PROBE_SECONDS)
        for probe, node in probes.items():
            try:
                fault = ray.get(probe, timeout=0)
            except RayError as error:
                if node["NodeID"] not in {n["NodeID"] for n in ray.nodes() if n["Alive"]}:
                    continue
                cause = str(error).strip().splitlines()[-1]
                fault = f"cannot run ragirl. Is the same release installed there? {cause}"
            if fault:
                raise InputError(
                    f"Node {node['NodeManagerAddress']} ({node['NodeID'][:8]}) {fault}"
                )
    finally:
        folder.delete(marker)


@ray.remote(num_cpus=0)
def _probe(folder: Folder, marker: str, users: list[Plan]) -> str | None:
    try:
        if not folder.exists(marker):
            raise InputError("Give --out a path that every node shares, or an s3:// URI.")
        folder.write(reply := f"{SCRATCH}/{uuid4().hex}", b"")
        folder.delete(reply)
    except Exception as error:
        return f"does not share {folder.shown()}. {Failure.of(error).message}"
    for plan in users:
        try:
            plan.source.install()
            plan.expert.env.build(1, 1)
        except Exception as error:
            return f"cannot build {plan.expert.env.name}: {Failure.of(error).message}"
    return None
