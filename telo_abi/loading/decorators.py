"""The decorators that list a class or function as a controller."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar, overload

T = TypeVar("T", bound=Callable[..., Any])


class Mark(NamedTuple):
    entry: str  # what a plain function stands for: "invoke" or "call"
    requires: tuple[str, ...] | None


def mark_of(target: object) -> Mark | None:
    """A subclass does not inherit its base's mark: nothing unlisted is reachable."""
    own = getattr(target, "__dict__", None) if callable(target) else None
    mark = own.get("_telo_mark") if own else None
    return mark if isinstance(mark, Mark) else None


def _mark(target: T, mark: Mark) -> T:
    if not callable(target):
        raise TypeError(f"only a class or a function can be a controller, not {target!r}")
    target._telo_mark = mark  # type: ignore[attr-defined]
    return target


@overload
def controller(target: T, /) -> T: ...
@overload
def controller(*, requires: Iterable[str] | None = None) -> Callable[[T], T]: ...
def controller(target: Any = None, /, *, requires: Iterable[str] | None = None) -> Any:
    """List a class, whose methods are its entry points, or a function, which is invocable.

    `requires` names the kernel's operations that it needs, if that is not all of them.
    """
    if isinstance(requires, str):
        requires = [requires]
    mark = Mark("invoke", None if requires is None else tuple(requires))
    return (lambda target: _mark(target, mark)) if target is None else _mark(target, mark)


def function(target: T, /) -> T:
    """List a function that expressions can call, synchronously and with keyword arguments."""
    return _mark(target, Mark("call", None))
