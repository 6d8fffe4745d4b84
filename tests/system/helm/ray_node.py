"""Stands in for `ray start --address`, which Ray does not offer while it is kept on loopback.

The arguments are read by `ray start`'s own parser, and the node is started as `ray.cluster_utils`
starts one.
"""

import json
import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams
from ray.scripts.scripts import start

context = start.make_context("start", sys.argv[1:])
given = {
    name: value
    for name, value in context.params.items()
    if context.get_parameter_source(name).name == "COMMANDLINE"
}
assert given.pop("block"), "the container would end at once"
settings = RayParams(
    gcs_address=given.pop("address"),
    resources=json.loads(given.pop("resources", "{}")),
    node_ip_address="127.0.0.1",
    **given,
)
node = Node(settings, head=False)
print(f"Node {node.node_id}", flush=True)
signal.pause()
