"""What the decorators record on a controller, and how it is checked and read back."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from telo_abi.runtime.loading.ray_options import Ray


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


def declared(settings: Settings) -> Settings:
    """With each plain value checked. A function of the configuration waits for `settled`."""
    named = settings._asdict().items()
    return type(settings)(*(it if callable(it) else _checked(name, it) for name, it in named))


def settled(settings: Settings, config: Callable[[], Any]) -> Settings:
    """With each function of the configuration called."""

    def settle(name: str, setting: Any) -> Any:
        if not callable(setting):
            return setting
        return _checked(name, setting(config()))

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
