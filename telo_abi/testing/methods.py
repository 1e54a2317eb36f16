"""An interface's methods in a test: called on a resource, or played by an object."""

import asyncio
import functools
import inspect
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any

from telo_abi.runtime.errors import Body
from telo_abi.runtime.loading.interfaces import InterfaceDescription, InterfaceMethod, interface_of
from telo_abi.testing.standins import Stub
from telo_abi.testing.state import State
from telo_abi.values.convert import camel

__tracebackhide__ = True


def _declared_by(interfaces: Iterable[InterfaceDescription]) -> dict[str, InterfaceMethod]:
    return {method.key: method for each in interfaces for method in each.methods.values()}


class Methods:
    """What `resource.methods` is. `call` takes a request's body, and waits for the result."""

    def __init__(
        self,
        interfaces: Iterable[InterfaceDescription],
        present: list[str],
        call: Callable[[Body], Any],
    ) -> None:
        self._declared = _declared_by(interfaces)
        self._present = present
        self._call = call

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if (key := camel(name)) not in self._present:
            raise AttributeError(f"the resource has no method `{name}`; it has {self._present}")
        if key in self._declared:
            return functools.partial(self._call_as_declared, self._declared[key])
        # The controller was started by its name, so only its own process has its interfaces.
        return lambda *args: self._call({"method": key, "args": list(args)})

    def _call_as_declared(self, method: InterfaceMethod, /, *args: Any, **keywords: Any) -> Any:
        return method.load_result(self._call(method.request(method.dump_arguments(args, keywords))))


class ObjectStub(Stub):
    """A resource played by an object. Each of its `calls` is a method's name and its arguments."""

    def __init__(
        self, state: State, player: Any, implements: Any, kind: str | None, name: str | None
    ) -> None:
        hints = implements if isinstance(implements, tuple | list) else [implements]
        interfaces = list(filter(None, map(interface_of, hints)))
        if len(interfaces) < len(hints):
            raise TypeError(f"`implements` takes subclasses of telo.Interface, not {implements!r}")
        super().__init__(state, self._play, kind or interfaces[0].kind, name)
        self._player = player
        declared = _declared_by(interfaces).items()
        self._methods = {key: it for key, it in declared if callable(getattr(player, it.name, 0))}
        self._entry_points = ["invoke"] if "invoke" in self._methods else []

    def _method_names(self) -> list[str]:
        return list(self._methods)

    def _invoke(self, inputs: Any, context: Body) -> "Future[Any]":
        return self._call_method({"method": "invoke", "args": [inputs]}, context)

    def _call_method(self, request: Body, context: Body) -> "Future[Any]":
        return self._run_function(request, context)

    def _play(self, request: Body) -> Any:
        method = self._methods[request["method"]]
        values = method.load_arguments(request)
        self.calls.append((method.name, *values))
        bound = method.bind(values)
        result = getattr(self._player, method.name)(*bound.args, **bound.kwargs)
        return method.dump_result(asyncio.run(result) if inspect.iscoroutine(result) else result)
