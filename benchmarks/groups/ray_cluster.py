"""Replicas on Ray.

One actor of a one-node cluster, under the native driver, against a deployment of Ray Serve's.
"""

import importlib.util
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

from benchmarks import replicated
from benchmarks import rows as tables
from benchmarks.groups.replicas import mean_of, one_by_one
from benchmarks.native import Driver, bundle
from benchmarks.rows import Row, compare
from benchmarks.session import INPUTS

# Ray looks for outside addresses, so it runs where there are none.
_LOOPBACK_ONLY = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "--"]
_WINDOW = 32


def rows() -> Iterator[Row]:
    if not importlib.util.find_spec("ray") or subprocess.run([*_LOOPBACK_ONLY, "true"]).returncode:
        print("Skipped: it needs Ray, and a network namespace to run it in", file=sys.stderr)
        return
    # Ray keeps the token of a cluster that it starts in the home folder.
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run(
            [*_LOOPBACK_ONLY, sys.executable, "-m", __name__, json.dumps(vars(tables.options))],
            env={**os.environ, "RAY_USAGE_STATS_ENABLED": "0", "HOME": home},
            stdout=subprocess.PIPE,
            check=True,
        )
    yield from map(Row._make, json.loads(done.stdout.splitlines()[-1]))


def _measure() -> list[Row]:
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    import ray
    from ray import serve

    cluster = ray.init(address="local", include_dashboard=False, log_to_driver=False)
    serve.start(http_options={"location": "NoServer"})
    options: dict[str, Any] = {
        "max_ongoing_requests": _WINDOW,
        "ray_actor_options": {"num_cpus": 0},
        "logging_config": {"enable_access_log": False},
    }

    async def same(inputs: Any) -> Any:
        return inputs

    handle = serve.run(serve.deployment(**options)(same).bind(), route_prefix=None)

    def many() -> list[float]:
        def window() -> None:
            for response in [handle.remote(INPUTS) for _ in range(_WINDOW)]:
                response.result()

        return [one_by_one(window, 10)()[0] / _WINDOW]

    with Driver(bundle("replicated", replicated.__file__, "--editable")) as driver:
        config = {"replicas": 1, "ray": cluster.address_info["gcs_address"]}
        echo, name = driver.create("echo", "echo", config), "Ray Serve's handle"
        alone = one_by_one(lambda: handle.remote(INPUTS).result(), 100)
        together = mean_of(driver.timing(echo, 10 * _WINDOW, window=_WINDOW))
        return [
            compare("Echo on Ray", mean_of(driver.timing(echo, 100)), name, alone, rounds=7),
            compare(f"Echo on Ray, {_WINDOW} at once", together, name, many, rounds=7),
        ]


if __name__ == "__main__":
    vars(tables.options).update(json.loads(sys.argv[1]))
    print(f"\n{json.dumps(_measure())}")
