"""The message table: every operation of generation 6 in the specification's order, then ours.

An end looks a message up in `MESSAGES` until Session.Extend, and in `EXTENDED` after it.
"""

from functools import cached_property

from telo_abi.protocol.shapes import (
    Description,
    Entries,
    Flag,
    Items,
    Maybe,
    Record,
    Text,
    Value,
    Whole,
    choice,
    record,
)
from telo_abi.values._codec import Shape

GENERATION = 6
EXTENSION_VERSION = 1
EXTEND = "Session.Extend"

VALUE = Value()
FLAG = Flag()
TEXT = Text()
HANDLE = Text("handle")
NAME = Text("name")
KIND = Text("kind")
POINTER = Text("pointer")
COUNT = Whole(0)
SEVERITY = Whole(1, 24)
MAP = Entries(VALUE)
DONE = record()

FAILURE = record(code=TEXT, message=TEXT, data=Maybe(VALUE))
IDENTITY = record(telo=Text("version"), runtime=record(name=TEXT, version=TEXT))
REF = record(kind=KIND, name=NAME, origin=Maybe(record(module=Maybe(TEXT), pointer=Maybe(POINTER))))
RESOURCE = record(id=HANDLE, ref=REF)
ZONE = record(kind=KIND, provider=RESOURCE, key=Maybe(RESOURCE))
CONTEXT = record(
    cancellation=record(source=HANDLE, cancelled=Maybe(FLAG), reason=Maybe(Text(nullable=True))),
    invocationId=Maybe(COUNT),
    parentInvocationId=Maybe(COUNT),
    traceId=Maybe(Text("trace")),
    zones=Maybe(Items(ZONE)),
    durablePath=Maybe(TEXT),
)
ENTRY_POINT = choice(
    "create init snapshot run invoke provide call destroy"
    " sink.write sink.flush sink.flushSync sink.close"
)
CHAIN = record(id=HANDLE, steps=Items(record(reason=TEXT)))
RESULT = record(result=Maybe(VALUE))
LOCATION = record(uri=Text("uri"))
DIAGNOSTIC = record(
    code=TEXT,
    message=TEXT,
    severity=choice("error warning info hint"),
    source=Maybe(TEXT),
    line=Maybe(COUNT),
    column=Maybe(COUNT),
    resource=Maybe(TEXT),
    path=Maybe(TEXT),
    fix=Maybe(record(replacement=TEXT, tag=Maybe(choice("ref cel module-path")))),
)

KERNEL = "kernel-to-controller"
CONTROLLER = "controller-to-kernel"
EITHER = "either"


class Message:
    """One operation. Its shapes are compiled on first use, since a process meets few messages."""

    def __init__(
        self,
        name: str,
        direction: str,
        request: Record,
        response: Record | None,
        synchronous: bool,
        reentrant: bool,
    ) -> None:
        self.name: str = name
        self.direction: str = direction
        # The descriptions that the two shapes are compiled from.
        self.body: Record = request
        # None marks a notification.
        self.answer: Record | None = response
        self.synchronous: bool = synchronous
        self.reentrant: bool = reentrant

    @cached_property
    def request(self) -> Shape:
        """Reads and writes its body."""
        return Shape(self.body)

    @cached_property
    def reply(self) -> Shape | None:
        """Reads and writes its `ok` or `error` payload."""
        return self.answer and Shape(Record({}, {"ok": self.answer, "error": FAILURE}, True))

    def __repr__(self) -> str:
        return f"<{self.name}>"


# Generation 6 alone.
MESSAGES: dict[str, Message] = {}
# Generation 6 with the extension's rows added, or put in place of those that it widens.
EXTENDED: dict[str, Message] = {}


def _define(
    direction: str,
    name: str,
    request: Record,
    response: Record | None = None,
    *,
    synchronous: bool = False,
    reentrant: bool = False,
    extension: bool = False,
) -> None:
    EXTENDED[name] = Message(name, direction, request, response, synchronous, reentrant)
    if not extension:
        MESSAGES[name] = EXTENDED[name]


def _on(**members: Description | Maybe) -> Record:
    """The body of an operation on, or on behalf of, one instance."""
    return record(instance=HANDLE, **members)


def _in(**members: Description | Maybe) -> Record:
    """The body of an operation that repeats its envelope's session."""
    return record(session=HANDLE, **members)


# fmt: off
# §4 Session
_define(KERNEL, "Session.Hello", record(generation=Whole(4), kernel=IDENTITY),
        record(generation=Whole(4), controller=IDENTITY))
_define(KERNEL, "Session.Open", _in(application=Maybe(record(name=NAME, source=Maybe(TEXT)))), DONE)
_define(KERNEL, "Session.Close", _in(reason=Maybe(TEXT)), DONE, reentrant=True)

# §5 Lifecycle
_define(KERNEL, "Controller.Bind", record(controller=Text("purl"), kind=KIND),
        record(controller=HANDLE, entryPoints=Items(ENTRY_POINT, at_least=1),
               requires=Maybe(Items(Text("operation")))))
_define(KERNEL, "Controller.Create",
        record(controller=HANDLE, instance=RESOURCE, manifest=VALUE, ownerPrefix=TEXT,
               module=record(name=NAME, source=Maybe(TEXT), alias=Maybe(NAME),
                             controllerModule=Maybe(TEXT)),
               entryUrl=Maybe(TEXT), inputType=Maybe(VALUE), outputType=Maybe(VALUE)),
        record(entryPoints=Items(ENTRY_POINT), teardownPriority=Maybe(Whole()),
               sink=Maybe(record(sinkId=TEXT, level=SEVERITY, syncFlushable=FLAG))),
        reentrant=True)
_define(KERNEL, "Controller.Init", _on(), record(chain=Maybe(CHAIN)), reentrant=True)
_define(KERNEL, "Controller.Snapshot", _on(), record(state=VALUE), reentrant=True)
_define(KERNEL, "Controller.Run", _on(context=CONTEXT), record(chain=Maybe(CHAIN)), reentrant=True)
_define(KERNEL, "Controller.Provide", _on(), record(value=VALUE), reentrant=True)
_define(KERNEL, "Controller.Destroy", _on(), DONE, reentrant=True)
_define(KERNEL, "Controller.SinkWrite", _on(record=VALUE))
_define(KERNEL, "Controller.SinkFlush", _on(), DONE)
_define(KERNEL, "Controller.SinkFlushSync", _on(), DONE, synchronous=True)
_define(KERNEL, "Controller.SinkClose", _on(), DONE)
_define(KERNEL, "Effect.Perform", _on(chain=HANDLE, step=COUNT, input=Maybe(VALUE)), RESULT,
        reentrant=True)
_define(KERNEL, "Effect.Revert", _on(effect=HANDLE, inverse=HANDLE), DONE, reentrant=True)
_define(CONTROLLER, "Effect.Register", _on(reason=TEXT, inverse=HANDLE), record(effect=HANDLE))
_define(CONTROLLER, "Effect.Dispose", _on(effect=HANDLE), DONE, reentrant=True)
_define(CONTROLLER, "Effect.Run", _on(chain=CHAIN), RESULT, reentrant=True)
_define(CONTROLLER, "Hold.Acquire", _on(reason=Maybe(TEXT)), record(hold=HANDLE))
_define(CONTROLLER, "Hold.Release", _on(hold=HANDLE), DONE)
_define(CONTROLLER, "Status.Set", _on(status=VALUE), DONE)
_define(CONTROLLER, "Event.Emit", _on(event=HANDLE, payload=Maybe(VALUE)), DONE)

# §6 Invocation
_define(KERNEL, "Controller.Invoke", _on(inputs=VALUE, context=CONTEXT), RESULT, reentrant=True)
_define(KERNEL, "Callable.Call", _on(args=VALUE), record(result=VALUE),
        synchronous=True, reentrant=True)
_define(CONTROLLER, "Dispatch.Invoke",
        _on(kind=KIND, name=NAME, inputs=VALUE, context=Maybe(CONTEXT)), RESULT, reentrant=True)
_define(CONTROLLER, "Dispatch.InvokeResolved",
        _on(target=RESOURCE, inputs=VALUE, context=Maybe(CONTEXT)), RESULT, reentrant=True)
_define(CONTROLLER, "Dispatch.Run", _on(kind=KIND, name=NAME, context=Maybe(CONTEXT)), DONE,
        reentrant=True)
_define(CONTROLLER, "Dispatch.Detach", _on(), record(task=HANDLE, context=CONTEXT))
_define(CONTROLLER, "Dispatch.DetachSettle",
        _on(task=HANDLE, outcome=choice("ok failed"), error=Maybe(FAILURE)), DONE)
_define(CONTROLLER, "Cancellation.Create", _on(), record(source=HANDLE, context=CONTEXT))
_define(CONTROLLER, "Cancellation.Cancel",
        _on(source=HANDLE, reason=Maybe(TEXT), atEpochMs=Maybe(Whole())), DONE)
_define(CONTROLLER, "Cancellation.Dispose", _on(source=HANDLE), DONE)
_define(KERNEL, "Cancellation.Signal", _in(source=HANDLE, reason=Maybe(TEXT)))
_define(CONTROLLER, "Zone.Open", _on(slot=HANDLE, base=Maybe(CONTEXT)),
        record(context=CONTEXT, entry=ZONE))
_define(CONTROLLER, "Zone.Close", _on(slot=HANDLE, entry=ZONE, outcome=choice("ok failed")), DONE)
_define(CONTROLLER, "Zone.Require", _on(field=HANDLE, context=Maybe(CONTEXT)), record(entry=ZONE),
        synchronous=True)
_define(CONTROLLER, "Zone.Find", _on(field=HANDLE, context=Maybe(CONTEXT)),
        record(entry=Maybe(ZONE)), synchronous=True)
_define(CONTROLLER, "Zone.List", _on(correlatedOn=RESOURCE, context=Maybe(CONTEXT)),
        record(entries=Items(ZONE)), synchronous=True)
_define(CONTROLLER, "Zone.Attributes", _on(context=Maybe(CONTEXT)),
        record(zones=Items(record(entry=ZONE, attributes=Entries(TEXT)))), synchronous=True)
_define(CONTROLLER, "Span.Open",
        _on(ref=REF, base=Maybe(CONTEXT), label=Maybe(TEXT), attributes=Maybe(VALUE),
            inbound=Maybe(record(traceparent=TEXT, tracestate=Maybe(TEXT)))),
        record(span=HANDLE, context=CONTEXT))
_define(CONTROLLER, "Span.Settle",
        _on(span=HANDLE, outcome=choice("ok failed rejected cancelled parked"),
            attributes=Maybe(VALUE)), DONE)

# §7 Resolution and schema
_define(CONTROLLER, "Ref.Resolve", _on(value=VALUE, expects=Maybe(TEXT)),
        record(target=RESOURCE, entryPoints=Items(ENTRY_POINT), local=FLAG), synchronous=True)
_define(CONTROLLER, "Ref.Ensure", _on(value=VALUE, resourceName=Maybe(NAME)), record(ref=REF))
_define(CONTROLLER, "Ref.Declaration", _on(name=NAME, alias=Maybe(NAME)),
        record(manifest=Maybe(VALUE)), synchronous=True)
_define(CONTROLLER, "Schema.Validate", _on(value=VALUE, schema=VALUE), DONE, synchronous=True)
_define(CONTROLLER, "Schema.Compile", _on(schema=VALUE), record(validator=HANDLE))
_define(CONTROLLER, "Schema.Check", _on(validator=HANDLE, value=VALUE),
        record(valid=FLAG, issues=Maybe(Items(record(path=TEXT, message=TEXT)))), synchronous=True)
_define(CONTROLLER, "Schema.Resolve", _on(type=VALUE), record(schema=VALUE), synchronous=True)
_define(CONTROLLER, "Value.Decode", _on(value=VALUE, schema=VALUE), record(value=VALUE),
        synchronous=True)
_define(CONTROLLER, "Value.Expand", _on(pointer=POINTER, scope=Maybe(VALUE)), record(value=VALUE),
        synchronous=True, reentrant=True)
_define(CONTROLLER, "Need.Resolve", _on(pointer=Text("slot")),
        record(target=RESOURCE, fields=MAP, sensitive=Items(HANDLE), parameters=Maybe(MAP),
               constraints=record(version=Maybe(HANDLE), features=Maybe(Items(HANDLE))),
               port=Maybe(Whole(1, 65535))),
        synchronous=True)
_define(CONTROLLER, "Need.Verify",
        _on(pointer=Text("slot"),
            observation=record(version=Maybe(HANDLE), features=Maybe(Items(TEXT)))),
        DONE, synchronous=True)

# §8 Channels
_define(EITHER, "Channel.Open",
        _in(channelId=HANDLE, credit=COUNT, instance=Maybe(HANDLE),
            purpose=choice("stdin stdout stderr stream"
                           " runtime.stdin runtime.stdout runtime.stderr"),
            encoding=Maybe(choice("bytes utf-8"))))
_define(EITHER, "Channel.Data", _in(channelId=HANDLE, seq=COUNT, byteLength=COUNT))
_define(EITHER, "Channel.Credit", _in(channelId=HANDLE, bytes=Whole(1)))
_define(EITHER, "Channel.Close",
        _in(channelId=HANDLE, error=Maybe(record(code=TEXT, message=TEXT))))

# §9 Host facilities
_define(CONTROLLER, "Log.Write",
        _on(severity=SEVERITY, message=TEXT, attributes=Maybe(VALUE), error=Maybe(VALUE)))
_define(KERNEL, "Log.Threshold", _in(instance=HANDLE, severity=SEVERITY))
_define(CONTROLLER, "Log.LevelFor", _on(level=Maybe(TEXT)), record(severity=SEVERITY),
        synchronous=True)
_define(CONTROLLER, "Log.Drop",
        _on(sinkId=TEXT, cause=choice("buffer_full sampled encode_failure sink_error"),
            count=Maybe(Whole(1))))
_define(CONTROLLER, "Runtime.Run",
        _on(source=HANDLE, env=Maybe(Entries(Text(nullable=True))),
            inputs=Maybe(record(variables=Maybe(MAP), secrets=Maybe(MAP),
                                ports=Maybe(Entries(Whole()))))),
        record(run=HANDLE, session=HANDLE, stdin=HANDLE, stdout=HANDLE, stderr=HANDLE),
        reentrant=True)
_define(KERNEL, "Runtime.Started", _in(run=HANDLE))
_define(KERNEL, "Runtime.Exited", _in(run=HANDLE, exitCode=Whole()))
_define(CONTROLLER, "Runtime.Cancel", _on(run=HANDLE, reason=Maybe(TEXT)), DONE)
_define(CONTROLLER, "Runtime.Check", _on(source=HANDLE, desugarImports=Maybe(FLAG)),
        record(diagnostics=Items(DIAGNOSTIC), loadError=Maybe(TEXT)), reentrant=True)
_define(CONTROLLER, "Module.File", _on(relative=HANDLE), LOCATION)
_define(CONTROLLER, "Module.ControllerFile", _on(relative=HANDLE), LOCATION)
_define(CONTROLLER, "Native.File", _on(name=HANDLE), LOCATION)
_define(CONTROLLER, "Env.Read", _on(name=HANDLE), record(value=Maybe(TEXT)), synchronous=True)

# Our extension (docs/kernels/extension.md)
_define(KERNEL, EXTEND, record(version=Whole(1)), record(version=Whole(1)), extension=True)
_define(KERNEL, "Controller.Methods", _on(),
        record(methods=Items(record(name=HANDLE, stream=FLAG))), extension=True)
_define(KERNEL, "Controller.Method",
        _on(method=HANDLE, args=Items(VALUE), absent=Maybe(Items(COUNT)), context=CONTEXT),
        RESULT, reentrant=True, extension=True)
_define(CONTROLLER, "Ref.Methods", _on(target=RESOURCE, names=Items(HANDLE)),
        record(methods=Items(HANDLE)), synchronous=True, extension=True)
_define(CONTROLLER, "Dispatch.Method",
        _on(target=RESOURCE, method=HANDLE, args=Items(VALUE), absent=Maybe(Items(COUNT)),
            context=Maybe(CONTEXT), signalAt=Maybe(POINTER), contextAt=Maybe(POINTER)),
        RESULT, reentrant=True, extension=True)
_define(EITHER, "Channel.Data",
        _in(channelId=HANDLE, seq=COUNT, byteLength=COUNT, values=Maybe(FLAG)), extension=True)
_define(EITHER, "Channel.Close", _in(channelId=HANDLE, error=Maybe(FAILURE)), extension=True)
# fmt: on
