"""A Ray cluster on this machine: a head node with the driver, and workers that can be killed."""

import contextlib
import os
import signal
import socket
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
if [name for _, name in socket.if_nameindex()] != ["lo"]:
    raise pytest.UsageError(
        "Ray must have no network but a loopback; use tests/integrations/ray_cluster/run.sh"
    )
os.environ.update(
    CLOCHE_BINARY=str(ROOT / os.environ.get("CLOCHE_BINARY", "build/release/src/cloche")),
    PYTHONPATH=str(ROOT / "python"),
    PYTHONDONTWRITEBYTECODE="1",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_worker_niceness="0",  # at its default of 15, a busy machine starves the cluster
)
NODE = {"num_cpus": 2, "num_gpus": 0, "object_store_memory": 100 << 20}


@pytest.fixture(scope="session")
def cluster():
    import ray
    from ray.cluster_utils import Cluster

    with tempfile.TemporaryDirectory(prefix="ray-") as folder:
        os.environ.update(RAY_TMPDIR=folder, XDG_STATE_HOME=folder)
        os.environ.pop("CLOCHE_AUDIT_KEY", None)
        head = {**NODE, "include_dashboard": False}
        nodes = Cluster(initialize_head=True, head_node_args=head, enable_token_auth=False)
        try:
            ray.init(address=nodes.address)
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()


def kill(cluster, node):
    """As a power cut would. Left alone, its workers would outlive it, and might still answer."""
    (raylet,) = node.all_processes["raylet"]
    lists = Path(f"/proc/{raylet.process.pid}/task").glob("*/children")
    workers = [int(pid) for each in lists for pid in each.read_text().split()]
    for pid in (raylet.process.pid, *workers):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    cluster.remove_node(node, allow_graceful=False)


@pytest.fixture
def add_node(cluster):
    """Add a node with these resources, and return a function that kills it."""
    nodes = []

    def add(**resources):
        nodes.append(node := cluster.add_node(**NODE, resources=resources))
        return lambda: kill(cluster, node)

    yield add
    for node in cluster.worker_nodes.intersection(nodes):
        kill(cluster, node)
