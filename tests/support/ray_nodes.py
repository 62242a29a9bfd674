"""A Ray head and two one-core nodes. It prints their address, and runs until its input ends.

`ray start` joins no further node while Ray is held to loopback, so this uses Ray's own test cluster.
"""

import sys
from pathlib import Path

from ray.cluster_utils import Cluster

if __name__ == "__main__":
    # Without this file Ray asks the cloud metadata addresses where it runs, even with usage statistics off.
    with open(Path.home() / "ray_bootstrap_config.yaml", "x") as file:
        file.write("max_workers: 0\n")
    shared = {"node_ip_address": "127.0.0.1", "dashboard_agent_listen_port": 0}
    cluster = Cluster(enable_token_auth=True)
    cluster.add_node(num_cpus=0, include_dashboard=False, **shared)
    for _ in range(2):
        cluster.add_node(num_cpus=1, **shared)
    print(cluster.address, flush=True)
    sys.stdin.read()
