"""A real Ray cluster on loopback, in a process of its own.

It prints the head's address, then reads a request a line: "add" starts a second node and answers
with its id, and "kill" kills all of that node's processes.
"""

import sys
from unittest import mock

from ray._private.node import Node
from ray.cluster_utils import Cluster

NODE = {"num_cpus": 1, "num_gpus": 0, "node_ip_address": "127.0.0.1"}
# A lost node is noticed in seconds, but a busy machine is not taken for one.
HEALTH = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}

if __name__ == "__main__":
    cluster = Cluster()
    # Even with the dashboard and usage statistics off, this server asks the cloud providers'
    # metadata addresses where it is running.
    with mock.patch.object(Node, "start_api_server"):
        cluster.add_node(**NODE, include_dashboard=False, no_monitor=True, _system_config=HEALTH)
    try:
        print(cluster.address, flush=True)
        for request in sys.stdin:
            if request.strip() == "add":
                second = cluster.add_node(**NODE)
            else:
                cluster.remove_node(second, allow_graceful=False)
            print(second.node_id, flush=True)
    finally:
        cluster.shutdown()
