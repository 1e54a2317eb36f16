"""The process that joins the cluster, creates one pool's actors and carries their bytes."""

import contextlib
import json
import logging
import os
import signal
import socket
import threading
from concurrent.futures import Future
from typing import Any, NoReturn

import ray

import telo_abi
from telo_abi.replicas.processes import Exit
from telo_abi.replicas.ray.actor import PIECE, ReplicaActor
from telo_abi.runtime.errors import summary

# How long the cluster gets to be reached, and then to start each replica.
SECONDS = float(os.environ.get("TELO_PY_RAY_SECONDS", 20))

# Longer than a replica takes to unwind, once it is hung up on.
_UNWIND_SECONDS = 15.0


def _listed(amounts: dict[str, float]) -> str:
    return ", ".join(f"{amount:g} {name}" for name, amount in amounts.items())


class _Driver:
    def __init__(self, address: str, demand: dict[str, float], source: str) -> None:
        self._address = address
        self._demand = demand
        is_project = os.path.isdir(source)
        self._folder, self._source = (source, ".") if is_project else os.path.split(source)
        self._joined: Future[None] = Future()

    def join(self) -> None:
        shipped = {"working_dir": self._folder, "py_modules": [telo_abi]}
        try:
            # With an address, Ray never starts a cluster.
            ray.init(self._address, runtime_env=shipped, logging_level=logging.WARNING)
        except Exception as error:
            self._joined.set_exception(error)
        else:
            self._joined.set_result(None)

    def accept(self, requests: socket.socket) -> NoReturn:
        """Until the pool hangs up, or has gone. Ray ends an actor when its driver ends."""
        threads: list[threading.Thread] = []
        with contextlib.suppress(OSError):
            while descriptors := socket.recv_fds(requests, 1, 2)[1]:
                sockets = [socket.socket(fileno=each) for each in descriptors]
                threads = [each for each in threads if each.is_alive()]
                threads.append(threading.Thread(target=self._serve, args=sockets, daemon=True))
                threads[-1].start()
        (deadline := threading.Timer(_UNWIND_SECONDS, os._exit, [1])).start()
        for thread in threads:
            thread.join()
        if self._joined.done():
            ray.shutdown()
        deadline.cancel()
        os._exit(0)

    def _serve(self, sock: socket.socket, control: socket.socket) -> None:
        with sock, control, control.makefile("rb") as file:
            assignment = json.loads(file.readline())
            try:
                exit = self._join_failure() or self._run(
                    [self._source, *assignment[1:]], sock, control
                )
            except Exception as error:
                exit = Exit(f"could not be started on Ray: {summary(error)}")
            with contextlib.suppress(OSError):
                control.sendall(json.dumps(exit).encode() + b"\n")
            # Each has a thread that is reading it.
            for each in (sock, control):
                with contextlib.suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)
        if self._joined.done() and self._joined.exception() is not None:
            # A later replica is to try again, with a driver of its own.
            threading.Timer(0.2, os._exit, [1]).start()

    def _join_failure(self) -> Exit | None:
        cause = f"could not join the Ray cluster at {self._address}"
        try:
            error = self._joined.exception(SECONDS)
        except TimeoutError:
            return Exit(f"{cause}, which did not answer within {SECONDS:g} s")
        return None if error is None else Exit(f"{cause}: {summary(error)}")

    def _run(self, assignment: list[Any], sock: socket.socket, control: socket.socket) -> Exit:
        others = self._demand.copy()
        actor = (
            ray.remote(ReplicaActor)
            .options(
                num_cpus=others.pop("CPU", 0),
                num_gpus=others.pop("GPU", 0),
                resources=others,
                # A read and a write at once. Each waits for the one before, which keeps the order.
                max_concurrency=2,
                max_restarts=0,
                max_task_retries=0,
            )
            .remote(assignment)
        )
        threading.Thread(target=_kill_when_told, args=[actor, control], daemon=True).start()
        try:
            if not ray.wait([started := actor.write.remote(None)], timeout=SECONDS)[0]:
                return Exit(self._why_unplaced())
            ray.get(started)
            threading.Thread(target=_carry_to, args=[actor, sock], daemon=True).start()
            # Once the pool has hung up, the actor is still waited for while it unwinds.
            while True:
                piece = ray.get(actor.read.remote())
                with contextlib.suppress(OSError):
                    sock.sendall(piece)
        except ray.exceptions.RayError as error:
            return Exit("has died, as a Ray actor", str(error))
        finally:
            ray.kill(actor)

    def _why_unplaced(self) -> str:
        free = ray.available_resources()
        missing = {name: each for name, each in self._demand.items() if free.get(name, 0) < each}
        lack = f"it has not {_listed(missing)} free" if missing else "no one node started it"
        return (
            f"was not placed within {SECONDS:g} s by the Ray cluster at {self._address}:"
            f" a replica needs {_listed(self._demand)}, and {lack}"
        )


def _carry_to(actor: Any, sock: socket.socket) -> None:
    with contextlib.suppress(ray.exceptions.RayError):
        with contextlib.suppress(OSError):
            while piece := sock.recv(PIECE):
                ray.get(actor.write.remote(piece))
        ray.get(actor.write.remote(b""))


def _kill_when_told(actor: Any, control: socket.socket) -> None:
    with contextlib.suppress(OSError):
        if control.recv(1):
            ray.kill(actor)


def main(address: str, demand: dict[str, float], source: str, requests: int) -> NoReturn:
    """The pool stops it, so it survives a signal to everything that the kernel started."""
    driver = _Driver(address, demand, source)
    threading.Thread(target=driver.accept, args=[socket.socket(fileno=requests)]).start()
    driver.join()
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.SIG_IGN)
    while True:
        signal.pause()
