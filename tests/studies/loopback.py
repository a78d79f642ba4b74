"""A real Ray cluster of two nodes that talks to nothing but this machine's loopback address."""

import contextlib
import os
import secrets
import subprocess
import sys
import tempfile
import time
from types import SimpleNamespace

import psutil

# Even with no dashboard and usage statistics off, a head node's API server asks the metadata
# addresses of three clouds, and reports that statistics are off. So it is never started.
_NODES = """
import sys
from unittest import mock
from ray._private.node import Node
from ray.cluster_utils import Cluster

each = dict(node_ip_address="127.0.0.1", num_cpus=1, num_gpus=0, resources={"TPU": 0})
cluster = Cluster()
with mock.patch.object(Node, "start_api_server"):
    cluster.add_node(include_dashboard=False, no_monitor=True, **each)
    second = cluster.add_node(**each)
print("ready", cluster.address, second.all_processes["raylet"][0].process.pid, flush=True)
sys.stdin.read()
"""


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def kill(pid):
    """The process and all that it started, with no time to say goodbye."""
    process = psutil.Process(pid)
    for each in [process, *process.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            each.kill()


@contextlib.contextmanager
def cluster():
    """Each node has one CPU. A command reaches the cluster if it runs in `environment`."""
    with contextlib.ExitStack() as ending:
        # A short name, since Ray keeps its sockets here.
        folder = tempfile.TemporaryDirectory(prefix="r", ignore_cleanup_errors=True)
        home = ending.enter_context(folder)
        environment = os.environ | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # use loopback, and seek no outside route
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "500",
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        nodes = subprocess.Popen([sys.executable, "-c", _NODES], env=environment, cwd=home, **pipes)
        ending.enter_context(nodes)
        ending.callback(kill, nodes.pid)
        _, address, pid = next(line for line in nodes.stdout if line.startswith("ready")).split()
        yield SimpleNamespace(
            address=address, environment=environment, second_node=int(pid), ending=ending
        )
