"""Connect to a Ray cluster that the user has started."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from dgsplits.errors import DgsplitsError, first_line, import_extra


@dataclass(frozen=True)
class Cluster:
    ray: Any
    worker_resources: dict[str, Any]  # what one worker asks for: a GPU where there are any, or else a node's cores
    worker_count: int

    @property
    def has_gpus(self) -> bool:
        return "num_gpus" in self.worker_resources


@contextmanager
def ray_cluster(address: str) -> Iterator[Cluster]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = import_extra("ray", "ray", "--ray")
    if address == "local":
        raise DgsplitsError("--ray takes a running cluster's address, or auto. On one machine, leave --ray out.")
    is_ours = not ray.is_initialized()
    if is_ours:
        try:
            ray.init(address=address, logging_level=logging.WARNING, log_to_driver=False)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise DgsplitsError(f"Cannot reach a Ray cluster at {address}: {first_line(error)}") from error
    try:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        if not nodes:
            raise DgsplitsError(f"The Ray cluster at {address} has no node with a CPU to offer.")
        gpu_nodes = [node for node in nodes if node.get("GPU")]
        if gpu_nodes:
            cores = min(node["CPU"] // node["GPU"] for node in gpu_nodes)
            yield Cluster(ray, {"num_gpus": 1, "num_cpus": cores}, int(sum(node["GPU"] for node in gpu_nodes)))
        else:
            cores = min(8, *(node["CPU"] for node in nodes))
            yield Cluster(ray, {"num_cpus": cores}, int(sum(node["CPU"] // cores for node in nodes)))
    finally:
        if is_ours:
            ray.shutdown()
