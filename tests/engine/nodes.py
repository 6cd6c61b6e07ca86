"""A Ray cluster on loopback, steered through standard input.

The orders are `add [CPUS GPUS]`, `kill` or `stop` the oldest node, and the `demand` that an
autoscaler sees. Ray takes a quarter of a minute to miss a node that was killed.

Its own process, because Ray must be imported under `study.execution.cluster.private_environment`.
"""

import json
import os
import socket
import sys
import time
from pathlib import Path


def main():
    assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert (Path.home() / "ray_bootstrap_config.yaml").exists()
    from ray._raylet import GcsClient
    from ray.autoscaler.v2.sdk import get_cluster_resource_state
    from ray.cluster_utils import Cluster

    head = {"num_cpus": 0, "include_dashboard": True, "dashboard_host": "127.0.0.1"}
    for port in ("dashboard_port", "dashboard_agent_listen_port"):  # another Ray may hold the usual
        with socket.create_server(("127.0.0.1", 0)) as free:
            head[port] = free.getsockname()[1]
    cluster, nodes = Cluster(initialize_head=True, head_node_args=head), []
    print(json.dumps({"address": cluster.address, "dashboard": cluster.webui_url}), flush=True)
    for line in sys.stdin:
        order, *sizes = line.split()
        if order == "demand":
            time.sleep(0.3)  # the tests ask in a loop, which would keep a core busy
            state = get_cluster_resource_state(GcsClient(cluster.address))
            tasks = sum(request.count for request in state.pending_resource_requests)
            print(json.dumps([tasks, len(state.pending_gang_resource_requests)]), flush=True)
            continue
        if order == "add":
            cpus, gpus = map(int, sizes or (1, 1))
            nodes.append(node := cluster.add_node(num_cpus=cpus, num_gpus=gpus))
        elif node := nodes and nodes.pop(0):
            cluster.remove_node(node, allow_graceful=order == "stop")
        print(json.dumps(node and node.node_id), flush=True)
    cluster.shutdown()


if __name__ == "__main__":
    main()
