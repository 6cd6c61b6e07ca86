"""A Ray cluster on loopback, steered through standard input: `add` a node, or `kill` the oldest.

Its own process, because Ray must be imported under `study.execution.cluster.private_environment`.
"""

import json
import os
import socket
import sys
from pathlib import Path


def main():
    assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert (Path.home() / "ray_bootstrap_config.yaml").exists()
    from ray.cluster_utils import Cluster

    head = {"num_cpus": 0, "include_dashboard": True, "dashboard_host": "127.0.0.1"}
    # Jobs are submitted through this agent, whose usual port another Ray may hold.
    with socket.create_server(("127.0.0.1", 0)) as free:
        head["dashboard_agent_listen_port"] = free.getsockname()[1]
    cluster, nodes = Cluster(initialize_head=True, head_node_args=head), []
    print(json.dumps({"address": cluster.address, "dashboard": cluster.webui_url}), flush=True)
    for line in sys.stdin:
        if line.strip() == "add":
            nodes.append(node := cluster.add_node(num_cpus=1, num_gpus=1))
        else:
            cluster.remove_node(node := nodes.pop(0), allow_graceful=False)
        print(json.dumps(node.node_id), flush=True)
    cluster.shutdown()


if __name__ == "__main__":
    main()
