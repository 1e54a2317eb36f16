"""The decorators that list a class or function as a controller, and that say how it is called."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar, overload

from telo_abi.runtime.errors import summary
from telo_abi.runtime.loading.ray_options import Ray

T = TypeVar("T", bound=Callable[..., Any])

# A number, or a function of the resource's configuration that gives one.
Count = int | Callable[[Any], int | float | None]
Seconds = float | Callable[[Any], float | None]
Place = Ray | Callable[[Any], Ray | None]


class SettingError(ValueError):
    """A limit, or a batch's size or wait, is not a usable number."""


class Limits(NamedTuple):
    concurrency: Any = None
    queue: Any = None
    timeout: Any = None


class Replication(NamedTuple):
    replicas: Any = None
    max_calls: Any = None
    max_memory: Any = None
    placement: Any = None


class Batching(NamedTuple):
    max_size: Any
    max_wait: Any


class Listing(NamedTuple):
    entry: str  # what a plain function stands for: "invoke" or "call"
    requires: tuple[str, ...] | None
    limits: Limits = Limits()
    may_be_sink: bool = True
    implements: tuple[Any, ...] = ()
    replication: Replication = Replication()


Settings = TypeVar("Settings", Limits, Replication, Batching)
Inherited = TypeVar("Inherited", Limits, Replication)

_MOST_REPLICAS = 1024
# Each setting's least value, whether it is whole, and how a message says so.
_RULES = {
    "concurrency": (1, True, "a whole number, 1 or more"),
    "queue": (0, True, "a whole number, 0 or more"),
    "timeout": (sys.float_info.min, False, "a number of seconds above 0"),
    "replicas": (1, True, "a whole number, 1 or more"),
    "max_calls": (1, True, "a whole number, 1 or more"),
    "max_memory": (1, False, "a number of MiB, 1 or more"),
    "max_size": (1, True, "a whole number, 1 or more"),
    "max_wait": (0, False, "a number of seconds, 0 or more"),
}


def _checked(name: str, value: Any) -> Any:
    if value is None and name not in Batching._fields:
        return None
    if name == "placement":
        if not isinstance(value, Ray):
            raise SettingError(f"`placement` must be a telo.Ray or None, not {value!r}")
        return value
    if name == "replicas" and isinstance(value, int | float) and value > _MOST_REPLICAS:
        raise SettingError(f"`replicas` may be at most {_MOST_REPLICAS:,}, not {value!r}")
    least, is_whole, wanted = _RULES[name]
    if hasattr(value, "total_seconds") and not is_whole:
        value = value.total_seconds()
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not (is_number and least <= value < float("inf")) or (is_whole and value != int(value)):
        raise SettingError(f"`{name}` must be {wanted}, not {value!r}")
    return int(value) if is_whole else float(value)


def _declared(settings: Settings) -> Settings:
    named = settings._asdict().items()
    return type(settings)(*(it if callable(it) else _checked(name, it) for name, it in named))


def settled(settings: Settings, config: Callable[[], Any]) -> Settings:
    """With each function of the configuration called."""

    def settle(name: str, setting: Any) -> Any:
        if not callable(setting):
            return setting
        given = config()
        try:
            value = setting(given)
        except Exception as error:
            raise SettingError(f"the function for `{name}` raised {summary(error)}") from error
        return _checked(name, value)

    return type(settings)(*(settle(*each) for each in settings._asdict().items()))


def _inherited(target: object, field: str, unset: Inherited) -> Inherited:
    listings = filter(
        None, map(listing_of, target.__mro__ if isinstance(target, type) else [target])
    )
    stated = zip(unset, *(getattr(listing, field) for listing in listings), strict=True)
    return type(unset)(*(next((it for it in each if it is not None), None) for each in stated))


def limits_of(target: object) -> Limits:
    """A class inherits each limit that it does not state: its base may not be thread-safe."""
    return _inherited(target, "limits", Limits())


def replication_of(target: object) -> Replication:
    """Inherited as limits are."""
    return _inherited(target, "replication", Replication())


def interfaces_of(target: object) -> tuple[Any, ...]:
    """The description of each interface that it implements, or that one of its bases does."""
    listings = map(listing_of, target.__mro__ if isinstance(target, type) else [target])
    found = [each for listing in filter(None, listings) for each in listing.implements]
    return tuple(dict.fromkeys(each._telo_interface for each in found))


def listing_of(target: object) -> Listing | None:
    """A subclass does not inherit its base's mark: nothing unlisted is reachable."""
    try:
        listing = vars(target).get("_telo_listing") if callable(target) else None
    except Exception:  # Any of a module's names is asked, even a proxy such as Flask's `request`.
        return None
    return listing if isinstance(listing, Listing) else None


def batching_of(function: object) -> Batching | None:
    batching = getattr(function, "_telo_batching", None)
    return batching if isinstance(batching, Batching) else None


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
    limits = _declared(Limits(concurrency, queue, timeout))
    interfaces = tuple(implements) if isinstance(implements, tuple | list) else (implements,)
    for each in interfaces:
        if not (isinstance(each, type) and hasattr(each, "_telo_interface")):
            raise TypeError(f"`implements` takes subclasses of telo.Interface, not {each!r}")
    required = None if requires is None else tuple(requires)
    replication = _declared(Replication(replicas, max_calls, max_memory, placement))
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
    batching = _declared(Batching(max_size, max_wait))

    def mark(handler: T) -> T:
        if isinstance(handler, type) or not callable(handler):
            raise TypeError(f"@telo.batched goes on `invoke` or on a function, not on {handler!r}")
        handler._telo_batching = batching  # type: ignore[attr-defined]
        return handler

    return mark if handler is None else mark(handler)
