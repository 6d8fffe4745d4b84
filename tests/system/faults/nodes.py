"""`nodes.py CPUS`: a two-node Ray cluster on loopback. Each line of input replaces the second node.

It prints the cluster's address and the second raylet's process id each time that both are up.
"""

import sys

if __name__ == "__main__":
    from ray.cluster_utils import Cluster

    size = {"num_cpus": int(sys.argv[1]), "num_gpus": 0, "object_store_memory": 80 * 2**20}
    cluster = Cluster(True, head_node_args=size | {"include_dashboard": False})
    while True:
        node = cluster.add_node(**size)
        print(cluster.address, node.all_processes["raylet"][0].process.pid, flush=True)
        if not sys.stdin.readline():
            break
        cluster.remove_node(node, allow_graceful=False)
    for last in [node, cluster.head_node]:
        cluster.remove_node(last, allow_graceful=False)
