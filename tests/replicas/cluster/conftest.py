"""A real cluster of two nodes. `make ray` runs these where Ray can reach nothing but loopback."""

import socket

import pytest


@pytest.fixture(scope="session", autouse=True)
def _only_loopback(tmp_path_factory):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("Ray is run only in a network namespace that has nothing but loopback")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # Ray keeps the token of a cluster that it starts there.
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="session")
def cluster(_only_loopback):
    """Each node has one `seat`, so it fits one replica that asks for that."""
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 0, "object_store_memory": 80 << 20, "resources": {"seat": 1}}
    quick = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
    made = Cluster()
    try:
        made.add_node(**node, include_dashboard=False, _system_config=quick)
        made.add_node(**node | {"num_gpus": 1, "resources": {"seat": 1, "far": 1}})
        yield made
    finally:
        made.shutdown()
