import os
import socket

import pytest

import telo_abi as telo
from telo_abi.testing import Kernel
from tests.polling import until
from tests.replicas.conftest import is_alive

EXITED = "ERR_CONTROLLER_HOST_EXITED"
PROJECT = """
[project]
name = "shipped"
version = "1"
[project.entry-points."telo.controllers"]
where = "shipped:where"
"""
SHIPPED = """
import os
import telo_abi as telo

@telo.controller(replicas=1, placement=lambda it: telo.Ray(it["at"], num_cpus=0, num_gpus=1))
def where(inputs):
    return [__file__, telo.__file__, os.environ["CUDA_VISIBLE_DEVICES"]]
"""


def on(cluster, **resources):
    return {"address": cluster.address, "num_cpus": 0, "resources": resources}


def test_a_cluster_that_cannot_be_reached_fails_the_start(scene, monkeypatch):
    monkeypatch.setenv("TELO_PY_RAY_SECONDS", "1")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(telo.Error, match=f"could not join the Ray cluster at {address}"):
            scene.start(ray={"address": address})


def test_a_replica_that_cannot_fit_fails_the_start(cluster, scene, monkeypatch):
    monkeypatch.setenv("TELO_PY_RAY_SECONDS", "4")
    with pytest.raises(telo.Error, match="needs 1 seat, 2 TPU, and it has not 2 TPU free"):
        scene.start(ray=on(cluster, seat=1, TPU=2))


def test_ray_ships_the_code_and_gives_a_gpu(cluster, tmp_path):
    (tmp_path / "pyproject.toml").write_text(PROJECT)
    (tmp_path / "shipped.py").write_text(SHIPPED)
    with Kernel("abi", tmp_path) as kernel:
        *files, device = kernel.start("where", at=cluster.address).invoke()
    assert all("runtime_resources" in each for each in files) and device == "0"


def test_actors_serve_and_are_replaced(cluster, scene):
    kernel = scene.kernel
    other = kernel.stub(lambda inputs: {"body": telo.Stream(iter([inputs["body"].read() * 2]))})
    wired = {"other": other, "greeting": kernel.expr(lambda name: name)}
    pool = scene.start(replicas=2, ray=on(cluster, seat=0.4), **wired)
    assert {pool.invoke(["who"])["replica"] for _ in range(2)} == {0, 1}
    assert pool.invoke(["use_the_context"]) == b"abab" and scene.logged("from a replica")
    pieces = [os.urandom(100_000).hex().encode() for _ in range(30)]
    assert pool.invoke(["shout", telo.Stream(iter(pieces))]).read() == b"".join(pieces).upper()

    with pytest.raises(telo.Error, match=EXITED):
        pool.invoke(["crash"])
    scene.wait_for("up", 3)
    pool.stop()
    assert len(scene.pids("crashes")) == 1 and len(scene.pids("undone")) == 2
    until(lambda: not any(map(is_alive, scene.pids())))


def test_losing_a_node_fails_only_its_calls_and_the_replica_returns_on_the_other(cluster, scene):
    # While the head's other half is taken, one replica has to go to each node.
    blocker = scene.start(ray=on(cluster, **{"seat": 0.5, "node:__internal_head__": 0.01}))
    spare = scene.start(ray=on(cluster, seat=0.5, far=0.1))
    pool = scene.start(replicas=2, ray=on(cluster, seat=0.5))
    nodes = [pool.invoke(["node"]) for _ in range(2)]
    assert set(nodes) == {node.node_id for node in cluster.list_all_nodes()}
    blocker.stop(), spare.stop()

    calls = [pool.begin(["wait", "go on"]) for _ in range(3)]
    scene.wait_for("waits for go on", 2)
    (lost,) = cluster.worker_nodes
    doomed = calls.pop(nodes.index(lost.node_id))
    cluster.remove_node(lost, allow_graceful=False)
    with pytest.raises(telo.Error, match=EXITED):
        doomed.result()
    scene.wait_for("waits for go on", 3)
    scene.touch("go on")
    assert {call.result()["replica"] for call in calls} == {0, 1}
    assert {pool.invoke(["node"]) for _ in range(2)} == {cluster.head_node.node_id}
