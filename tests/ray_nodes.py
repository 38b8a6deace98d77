"""Starts a Ray node on loopback for each engine named. A number on standard input kills that node; its end, all."""

import os
import sys

from ray.cluster_utils import Cluster

# No dashboard and no GPUs, so that Ray asks no cloud for its metadata.
SMALL = {"object_store_memory": 80 * 2**20, "num_gpus": 0, "node_ip_address": "127.0.0.1"}

if __name__ == "__main__":
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **SMALL})
    try:
        nodes = []
        for engine in sys.argv[1:]:
            os.environ["HARNESS_ENGINE"] = engine
            nodes.append(cluster.add_node(num_cpus=1, **SMALL))
        print("address", cluster.address, flush=True)
        for line in sys.stdin:
            cluster.remove_node(nodes[int(line)], allow_graceful=False)
    finally:
        cluster.shutdown()
