"""What each of the kernel's notifications means. None waits, and none runs an author's code."""

from collections.abc import Callable

from telo_abi.protocol.link import MAX_CHUNK, Chunk
from telo_abi.runtime.dispatch.sessions import Session, remember
from telo_abi.runtime.dispatch.state import CarrierState
from telo_abi.runtime.errors import Body, Violation
from telo_abi.runtime.streams.channels import Inbound, Outbound


def _signal(state: CarrierState, session: Session, body: Body) -> None:
    session.cancellations.signal(body["source"], body.get("reason"))
    for pool in session.pools.copy().values():
        pool.signal(body)


def _threshold(state: CarrierState, session: Session, body: Body) -> None:
    id = body["instance"]
    if id not in session.instances:
        remember(session.early_thresholds, id, body["severity"])
    # Looked up again, since Create may have just missed what was remembered.
    if (instance := session.instances.get(id)) is not None:
        session.early_thresholds.pop(id, None)
        instance.log.update(threshold=body["severity"])
    if (pool := session.pools.get(id)) is not None:
        pool.update_threshold()


def _sink_write(state: CarrierState, session: Session, body: Body) -> None:
    instance = session.instance(body["instance"])
    if instance.sink is None:
        raise Violation(f"{instance.label} is not a sink")
    instance.sink.put(body["record"])


def _open(state: CarrierState, session: Session, body: Body) -> None:
    purpose = body["purpose"]
    if purpose == "stream":
        if "instance" in body:
            session.instance(body["instance"])
        channel = Inbound(session.channels)
        channel.open(body)
        session.channels.unclaimed[channel.id] = channel
    elif purpose == "stdin":
        if "instance" not in body:
            raise Violation("a stdin channel must name its instance")
        session.instance_even_if_failed(body["instance"]).standard.input().open(body)
    elif purpose in ("runtime.stdout", "runtime.stderr"):
        run = state.children.run_of(session)
        run.outputs[purpose.removeprefix("runtime.")].open(body)
    else:
        raise Violation(f"a {purpose} channel is opened by its writer, which is the controller")


def receive_chunk(session: Session, body: Body, chunk: Chunk) -> None:
    """Channel.Data."""
    if len(chunk) != body["byteLength"]:
        raise Violation(f"byteLength is {body['byteLength']}, and the chunk has {len(chunk)} bytes")
    if len(chunk) > MAX_CHUNK:
        raise Violation(f"a chunk of {len(chunk)} bytes is above the limit of 8 MiB")
    channel = session.channels.named(body["channelId"])
    if isinstance(channel, Outbound):
        raise Violation(f"channel {channel.id!r} is written by the controller")
    if isinstance(channel, Inbound):
        channel.receive(body["seq"], chunk, body.get("values", False))


def _credit(state: CarrierState, session: Session, body: Body) -> None:
    channel = session.channels.named(body["channelId"])
    if isinstance(channel, Inbound):
        raise Violation(f"channel {channel.id!r} is written by the kernel, which cannot grant it")
    if isinstance(channel, Outbound):
        channel.grant(body["bytes"])


def _close(state: CarrierState, session: Session, body: Body) -> None:
    channel = session.channels.named(body["channelId"])
    if channel is not None:
        error = body.get("error")
        channel.end(error and (error["code"], error["message"], error.get("data")))


def _started(state: CarrierState, session: Session, body: Body) -> None:
    run = state.children.named(session, body["run"])
    run.started = True
    run.changed()


def _exited(state: CarrierState, session: Session, body: Body) -> None:
    children = state.children
    children.exited(children.named(session, body["run"]), body["exitCode"])


NOTIFICATIONS: dict[str, Callable[[CarrierState, Session, Body], None]] = {
    "Cancellation.Signal": _signal,
    "Log.Threshold": _threshold,
    "Controller.SinkWrite": _sink_write,
    "Channel.Open": _open,
    "Channel.Credit": _credit,
    "Channel.Close": _close,
    "Runtime.Started": _started,
    "Runtime.Exited": _exited,
}
