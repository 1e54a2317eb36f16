"""The framed carrier's host: one dispatcher on one connection, for as long as that lasts."""

import faulthandler
import os
import socket
import sys
import threading
from typing import NoReturn

from telo_abi.authoring.serving import serve
from telo_abi.carriers.attach import OUR_STACK
from telo_abi.carriers.connection import CONTROLLER_END, STALL_SECONDS, Connection
from telo_abi.loading.sources import Selector
from telo_abi.protocol.link import EXITED, Severed

UNWIND_SECONDS = 10.0


def host(catalog: Selector, sock: socket.socket, stall: float = STALL_SECONDS) -> NoReturn:
    """Serve, unwind and exit. The status is 0 only if the kernel hung up and everything stopped."""
    import signal

    threading.stack_size(OUR_STACK)
    sock.set_inheritable(False)
    connection = Connection(sock, CONTROLLER_END, stall)
    dispatcher = serve(catalog, connection)
    # Not the main thread, so that a signal handler never interrupts the reader inside a lock.
    reader = threading.Thread(
        target=connection.read_until_severed, args=[dispatcher], name="telo-reader", daemon=True
    )

    def stop(number: int, frame: object) -> None:
        cause = Severed(EXITED, f"the host received {signal.Signals(number).name}")
        threading.Thread(target=connection.sever, args=[cause], daemon=True).start()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    reader.start()
    reader.join()
    assert connection.cause is not None
    if not connection.ended_cleanly:
        print(f"telo-py host: {connection.cause.message}", file=sys.stderr, flush=True)
    # Its timer needs no GIL, so not even an inverse stuck in native code outlives the kernel.
    faulthandler.dump_traceback_later(UNWIND_SECONDS + 2, exit=True, file=2)
    stragglers = dispatcher.close(UNWIND_SECONDS)
    try:
        for each in stragglers:
            print(f"telo-py host: did not stop in time: {each}", file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        # An ordinary exit would wait for any thread that a controller left running.
        os._exit(0 if connection.ended_cleanly and not stragglers else 1)
