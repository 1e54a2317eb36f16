"""References to other resources, and dispatch, which always goes through the kernel (§6.1)."""

import functools
from typing import Any, NoReturn

from telo_abi.authoring.regions import with_context
from telo_abi.concurrency.operations import Blocking, blocking, operation
from telo_abi.concurrency.scopes import CURRENT
from telo_abi.dispatch.instances import Instance
from telo_abi.errors import Body, Error, refusal_of
from telo_abi.values.convert import converter
from telo_abi.values.errors import FrameError

_NOT_LOCAL = "ERR_REF_NOT_LOCAL"

_converter = functools.lru_cache(maxsize=256)(converter)


def converting_instance() -> Instance:
    """The instance whose configuration or inputs are being converted."""
    scope = CURRENT.get()
    if scope is None:
        raise TypeError("this value can be made only inside a controller")
    return scope.instance


async def dispatch(instance: Instance, type: str, body: Body, returns: Any) -> Any:
    convert = None if returns is None else _converter(returns)
    answer = await instance.ask_async(type, with_context(instance, "context", body))
    if convert is None:
        return answer.get("result")
    # Off a call, as on a thread of the author's own, a stream in the result needs an owner.
    outer = CURRENT.set(CURRENT.get() or instance.root)
    try:
        return convert(answer.get("result"))
    except FrameError as error:
        refusal = refusal_of(error, "the result of the dispatch")
        raise Error("ERR_OUTPUT_INVALID", refusal.message, refusal.data) from None
    finally:
        CURRENT.reset(outer)


class Ref:
    """Another resource. It is resolved when first used, since at Create it may not exist yet."""

    def __init__(self, instance: Instance, value: Any, expects: str | None = None) -> None:
        self._instance = instance
        self._value = value
        self._expects = expects
        self._resolved: Body | None = None

    @classmethod
    def _from_telo(cls, value: Any, pointer: str) -> "Ref":
        if value is None:
            raise ValueError("expected a reference")
        return cls(converting_instance(), value)

    def _to_telo(self) -> Any:
        return self._value

    def _resolve(self) -> Body:
        if self._resolved is None:
            expects = {} if self._expects is None else {"expects": self._expects}
            self._resolved = self._instance.ask("Ref.Resolve", {"value": self._value, **expects})
        return self._resolved

    def _identity(self, member: str) -> str:
        stated = self._value if isinstance(self._value, dict) else {}
        if self._resolved is None and stated.keys() - {"origin"} == {"kind", "name"}:
            return str(stated[member])
        return str(self._resolve()["target"]["ref"][member])

    @property
    def kind(self) -> str:
        return self._identity("kind")

    @property
    def name(self) -> str:
        return self._identity("name")

    @property
    def entry_points(self) -> frozenset[str]:
        return frozenset(self._resolve()["entryPoints"])

    @property
    def is_local(self) -> bool:
        resolved = self._resolve()
        return resolved["local"] and resolved["target"]["id"] in self._instance.session.instances

    @property
    def local(self) -> Any:
        """The live Python object, for its domain methods. Dispatch to reach its entry points."""
        resolved = self._resolve()
        target = self._instance.session.instances.get(resolved["target"]["id"])
        if target is None or not resolved["local"]:
            raise Error(
                _NOT_LOCAL,
                f"{self.kind} {self.name!r} is a proxy: its controller is not in this bundle and"
                " process, and domain methods do not cross realms; use `invoke` or `run`",
            )
        return target.object

    @property
    def sync(self) -> "_BlockingRef":
        return _BlockingRef(self)

    @operation
    async def invoke(self, inputs: Any = None, *, returns: Any = None) -> Any:
        """Dispatch to it. `returns` is a type hint that converts the result."""
        body = {"target": self._resolve()["target"], "inputs": {} if inputs is None else inputs}
        return await dispatch(self._instance, "Dispatch.InvokeResolved", body, returns)

    @operation
    async def run(self) -> None:
        await dispatch(self._instance, "Dispatch.Run", {"kind": self.kind, "name": self.name}, None)

    def provide(self) -> NoReturn:
        raise self._unreachable("provide")

    def call(self, **arguments: Any) -> NoReturn:
        raise self._unreachable("call")

    def _unreachable(self, entry: str) -> Error:
        return Error(
            _NOT_LOCAL,
            f"no message of the protocol reaches another resource's `{entry}`; read it in an"
            " expression and expand that, or use a domain method of `ref.local`",
        )

    def __repr__(self) -> str:
        ref = self._resolved and self._resolved["target"]["ref"]
        return f"Ref({ref['kind']} {ref['name']!r})" if ref else "Ref(unresolved)"


class _BlockingRef(Blocking):
    invoke = blocking(Ref.invoke)
    run = blocking(Ref.run)
