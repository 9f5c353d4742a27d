"""Whether a cluster's nodes, and those that it may add, can do the job at all."""

from pathlib import Path
from typing import Any, NamedTuple

import ray
import yaml
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ragirl_ray.errors import InputError
from ragirl_ray.store.folder import Folder, draft_name
from ragirl_ray.sweep.job import Bundle
from ragirl_ray.sweep.plan import Plan, room_for
from ragirl_ray.sweep.probe import probe

PROBE_SECONDS = 120
_UNMEASURED = {"CPU": float("inf"), "memory": float("inf")}  # a node type may leave these out


def live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


class Size(NamedTuple):
    cpus: float
    nodes: int

    @classmethod
    def now(cls) -> "Size":
        nodes = live_nodes()
        return cls(sum(node["Resources"].get("CPU", 0) for node in nodes), len(nodes))

    def __str__(self) -> str:
        cpus, nodes = self
        return f"{cpus:g} CPU{'s' * (cpus != 1)} on {nodes} node{'s' * (nodes != 1)}"


def fits(need: Bundle, nodes: list[Bundle]) -> bool:
    return any(all(node.get(name, 0) >= need[name] for name in need) for node in nodes)


def check_resources(plans: list[Plan]) -> list[str]:
    """Refuse work that no node could ever take. Returns the needs that must wait for a new node."""
    needs = {(k, in_words(need.bundle)): need.bundle for p in plans for k, need in p.resources}
    nodes = [node["Resources"] for node in live_nodes()]
    unmet = {key: need for key, need in needs.items() if not fits(need, nodes)}
    crowded = [plan for plan in plans if _is_crowded(plan, nodes)]
    address = ray.get_runtime_context().gcs_address
    later = ray.get(_node_types.remote(address)) if unmet or crowded else []
    for (kind, words), need in unmet.items():
        if later is not None and not fits(need, later):
            most = {name: max(node.get(name, 0) for node in nodes + later) for name in need}
            raise InputError(
                f"resources.{kind}: no node can ever give {words}. "
                f"The most on any node is {in_words(most)}."
            )
    for _, *runners in (plan.trial_bundles(nodes) for plan in crowded):
        if later is not None and not fits(runners[0], later):
            raise InputError(
                f"rllib.num_env_runners: each of {len(runners)} needs {in_words(runners[0])}, and "
                f"the cluster has room for {room_for(runners[0], nodes)}."
            )
        unmet["runner", in_words(runners[0])] = runners[0]
    return sorted({words for _, words in unmet})


def _is_crowded(plan: Plan, nodes: list[Bundle]) -> bool:
    runners = plan.trial_bundles(nodes)[1:]
    return bool(runners) and room_for(runners[0], nodes) < len(runners)


@ray.remote(num_cpus=0, resources={"node:__internal_head__": 0.001})
def _node_types(address: str) -> list[Bundle] | None:
    """What the autoscaler may add. Ray does not report it, so ask the head's monitor process.

    None where there is no monitor: the autoscaler then runs elsewhere, as KubeRay's does.
    """
    import psutil  # Ray carries a copy

    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        options = dict(word.split("=", 1) for word in words if "=" in word)
        port = options.get("--gcs-address", "").rpartition(":")[2]
        if address.endswith(f":{port}") and any(Path(w).name == "monitor.py" for w in words):
            if not (path := options.get("--autoscaling-config")):
                return []
            config = yaml.safe_load(Path(path).expanduser().read_bytes())
            return [
                _UNMEASURED | kind.get("resources", {})
                for name, kind in config["available_node_types"].items()
                if kind.get("max_workers", name != config["head_node_type"])
            ]
    return None


def in_words(bundle: Bundle) -> str:
    return " and ".join(
        f"{amount / 2**30:.3g} GB of memory" if name == "memory" else f"{amount:g} {name}"
        for name, amount in bundle.items()
    )


def check_nodes(folder: Folder, plans: list[Plan]) -> None:
    """Every node must read and write the run folder, and build each user's environment."""
    users = list({id(p.expert.env): p for p in plans if p.expert.env.users_code}.values())
    folder.write(marker := draft_name(), b"")
    probes = {
        probe.options(
            name="check node",
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
        ).remote(folder, marker, users if node["Resources"].get("CPU") else []): node
        for node in live_nodes()
    }
    try:
        ray.wait(list(probes), num_returns=len(probes), timeout=PROBE_SECONDS)
        for answer, node in probes.items():
            try:
                fault = ray.get(answer, timeout=0)
            except RayError as error:
                if node["NodeID"] not in {alive["NodeID"] for alive in live_nodes()}:
                    continue
                cause = str(error).strip().splitlines()[-1]
                fault = f"cannot run ragirl. Is the same release installed there? {cause}"
            if fault:
                raise InputError(
                    f"Node {node['NodeManagerAddress']} ({node['NodeID'][:8]}) {fault}"
                )
    finally:
        folder.delete(marker)
