"""The decorators that list a class or function as a controller, and that say how it is called."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, overload

from telo_abi.runtime.loading.options import Batching, Limits, Listing, Replication, declared
from telo_abi.runtime.loading.ray_options import Ray

T = TypeVar("T", bound=Callable[..., Any])

# A number, or a function of the resource's configuration that gives one.
Count = int | Callable[[Any], int | float | None]
Seconds = float | Callable[[Any], float | None]
Place = Ray | Callable[[Any], Ray | None]


def _list(target: T, listing: Listing) -> T:
    if not callable(target):
        raise TypeError(f"only a class or a function can be a controller, not {target!r}")
    target._telo_listing = listing  # type: ignore[attr-defined]
    return target


@overload
def controller(target: T, /) -> T: ...
@overload
def controller(
    *,
    implements: type | tuple[type, ...] = (),
    requires: Iterable[str] | None = None,
    concurrency: Count | None = None,
    queue: Count | None = None,
    timeout: Seconds | None = None,
    replicas: Count | None = None,
    max_calls: Count | None = None,
    max_memory: Count | None = None,
    placement: Place | None = None,
    sink: bool = True,
) -> Callable[[T], T]: ...
def controller(
    target: Any = None,
    /,
    *,
    implements: type | tuple[type, ...] = (),
    requires: Iterable[str] | None = None,
    concurrency: Count | None = None,
    queue: Count | None = None,
    timeout: Seconds | None = None,
    replicas: Count | None = None,
    max_calls: Count | None = None,
    max_memory: Count | None = None,
    placement: Place | None = None,
    sink: bool = True,
) -> Any:
    """List a class, whose methods are its entry points, or a function, which is invocable.

    At most `concurrency` calls of a resource run at once, at most `queue` wait, and each is
    cancelled `timeout` seconds after it arrived.
    With `replicas`, that many processes serve it, here or at a `placement`. One is renewed after
    `max_calls` calls, or above `max_memory` MiB. All these may be functions of the configuration.
    `implements` is an interface, or several, whose methods other resources may then call.
    `requires` names the kernel's operations that it needs, if that is not all of them.
    `sink=False` says that its `write` is a method of its own.
    """
    if isinstance(requires, str):
        requires = [requires]
    limits = declared(Limits(concurrency, queue, timeout))
    interfaces = tuple(implements) if isinstance(implements, tuple | list) else (implements,)
    for each in interfaces:
        if not (isinstance(each, type) and hasattr(each, "_telo_interface")):
            raise TypeError(f"`implements` takes subclasses of telo.Interface, not {each!r}")
    required = None if requires is None else tuple(requires)
    replication = declared(Replication(replicas, max_calls, max_memory, placement))
    listing = Listing("invoke", required, limits, sink, interfaces, replication)
    return (lambda target: _list(target, listing)) if target is None else _list(target, listing)


def function(target: T, /) -> T:
    """List a function that expressions can call, synchronously and with keyword arguments."""
    return _list(target, Listing("call", None))


@overload
def batched(handler: T, /) -> T: ...
@overload
def batched(*, max_size: Count = 32, max_wait: Seconds = 0.005) -> Callable[[T], T]: ...
def batched(handler: Any = None, /, *, max_size: Count = 32, max_wait: Seconds = 0.005) -> Any:
    """Have `invoke`, or an interface's method, take a list of inputs.

    It returns a list of results or exceptions.
    A batch starts once it has `max_size` inputs, or its first has waited `max_wait` seconds.
    """
    batching = declared(Batching(max_size, max_wait))

    def mark(handler: T) -> T:
        if isinstance(handler, type) or not callable(handler):
            raise TypeError(f"@telo.batched goes on `invoke` or on a function, not on {handler!r}")
        handler._telo_batching = batching  # type: ignore[attr-defined]
        return handler

    return mark if handler is None else mark(handler)
