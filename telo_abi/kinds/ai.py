"""`Ai.Model` and `Ai.ToolProvider`: language models, and the tools that they may call."""

import dataclasses
import inspect
import typing
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import telo_abi as telo

_SOURCE = "oci://ghcr.io/telorun/ai@0.16.4"

FinishReason = Literal["stop", "length", "content-filter", "error", "tool-calls", "other"]


@dataclass
class TextPart:
    type: Literal["text"] = field(default="text", kw_only=True)
    text: str


@dataclass
class ImagePart:
    """`data` is the image, or its base64."""

    type: Literal["image"] = field(default="image", kw_only=True)
    data: bytes | str
    media_type: str


@dataclass
class ToolCall:
    id: str
    name: str
    arguments: dict[str, telo.Json] = field(default_factory=dict)


@dataclass
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    content: str | list[TextPart | ImagePart]
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None

    @property
    def text(self) -> str:
        """Its content, without any images."""
        if isinstance(self.content, str):
            return self.content
        return "".join(part.text for part in self.content if isinstance(part, TextPart))


@dataclass
class Tool:
    """`parameters` is a JSON Schema."""

    name: str
    parameters: dict[str, telo.Json]
    description: str | None = None


@dataclass
class Request:
    messages: list[Message]
    options: dict[str, telo.Json] | None = None
    tools: list[Tool] | None = None


@dataclass
class Usage:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0
    unit: str | None = None
    total: int | float | None = None


@dataclass
class Completion:
    text: str
    usage: Usage = field(default_factory=Usage)
    finish_reason: FinishReason = "stop"
    tool_calls: list[ToolCall] | None = None


@dataclass
class TextDelta:
    type: Literal["text-delta"] = field(default="text-delta", kw_only=True)
    delta: str


@dataclass
class ToolCallPart:
    type: Literal["tool-call"] = field(default="tool-call", kw_only=True)
    tool_call: ToolCall


@dataclass
class Finish:
    type: Literal["finish"] = field(default="finish", kw_only=True)
    usage: Usage = field(default_factory=Usage)
    finish_reason: FinishReason = "stop"


@dataclass
class Failure:
    message: str
    code: str | None = None
    data: Any = None


@dataclass
class ErrorPart:
    type: Literal["error"] = field(default="error", kw_only=True)
    error: Failure


Part = TextDelta | ToolCallPart | Finish | ErrorPart


class Model(telo.Interface, kind="Ai.Model", source=_SOURCE):
    """A language model. It has either method, or both."""

    @telo.method(required=False, signal_at=(0, "signal"))
    async def invoke(self, request: Request) -> Completion:
        """The whole answer."""

    @telo.method(required=False, signal_at=(0, "signal"))
    def stream(self, request: Request) -> AsyncIterator[Part]:
        """The answer piece by piece, ending with a `Finish`."""


class ToolProvider(telo.Interface, kind="Ai.ToolProvider", source=_SOURCE, capability="Telo.Mount"):
    """Tools for an agent."""

    async def list_tools(self) -> list[Tool]:
        """What the model is told of."""

    async def call_tool(self, name: str, args: dict[str, telo.Json]) -> telo.Json:
        """Text and content parts reach the model as they are, and anything else as JSON."""


class _Function:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        name, parameters = function.__name__, inspect.signature(function).parameters
        self.hints = typing.get_type_hints(function, include_extras=True)
        self.supplied = parameters.keys() & {"config", "ctx"}
        fields: list[Any] = []
        for each in parameters.values():
            if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                raise TypeError(f"a tool is called by name, so {name} cannot take `{each}`")
            if each.name not in self.supplied:
                fields.append((each.name, self.hints.get(each.name, telo.Json), _field(each)))
        arguments = dataclasses.make_dataclass("Arguments", fields, kw_only=True)
        self.convert: Callable[[Any], Any] = telo.converter(arguments)
        schema = {"type": "object", "properties": {}, **telo.json_schema(arguments)}
        schema.pop("description", None)
        self.tool = Tool(name, schema, inspect.getdoc(function))
        self._show = telo.result_converter(self.hints.get("return", Any))

    def call(self, args: dict[str, Any], supplies: dict[str, Any]) -> Any:
        supplied = {each: supplies[each] for each in self.supplied}
        result = self.function(**vars(self.convert(args)), **supplied)
        return self._awaited(result) if inspect.iscoroutine(result) else self._show(result)

    async def _awaited(self, result: Awaitable[Any]) -> Any:
        return self._show(await result)


def _field(parameter: inspect.Parameter) -> Any:
    default = parameter.default
    if default is parameter.empty:
        return field()
    is_mutable = type(default).__hash__ is None
    return field(default_factory=lambda: default) if is_mutable else field(default=default)


def tools(*functions: Callable[..., Any], **options: Any) -> type[Any]:
    """A controller that offers these functions as tools, as in `Tools = ai.tools(add, search)`.

    A function's name, docstring and hints describe it to the model. It may be `async def`, and
    may take `config` and `ctx`. `options` are those of `telo.controller`.
    """
    by_name = {each.__name__: _Function(each) for each in functions}
    if len(by_name) < max(len(functions), 1):
        raise ValueError("ai.tools takes one function or more, each with a name of its own")
    configs = {each.hints["config"] for each in by_name.values() if "config" in each.hints}
    if len(configs) > 1:
        raise TypeError("the tools of one provider share a `config`, so give it one hint")

    class Tools:
        def __init__(self, config: Any, ctx: telo.Context) -> None:
            self._supplies = {"config": config, "ctx": ctx}

        def list_tools(self) -> list[Tool]:
            return [each.tool for each in by_name.values()]

        def call_tool(self, name: str, args: dict[str, Any]) -> Any:
            if (found := by_name.get(name)) is None:
                raise telo.Error("ERR_AGENT_UNKNOWN_TOOL", f"there is no tool named {name!r}")
            return found.call(args, self._supplies)

    Tools.__init__.__annotations__["config"] = next(iter(configs), Any)
    Tools.__qualname__ = "Tools"
    return telo.controller(implements=ToolProvider, **options)(Tools)
