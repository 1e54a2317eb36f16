"""Maps whose keys are not all strings."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any

from telo_abi.values.scalars import Hintable

_Key = str | int | bool


def _identity(key: _Key) -> tuple[bool, _Key]:
    return isinstance(key, bool), key


class Map(Hintable, MutableMapping[_Key, Any]):
    """A map that keeps `True` apart from `1`, and `False` from `0`, as a `dict` cannot."""

    def __init__(self, pairs: Mapping[Any, Any] | Iterable[tuple[_Key, Any]] = ()) -> None:
        self._values: dict[tuple[bool, _Key], Any] = {}
        self.update(pairs)

    def __getitem__(self, key: _Key) -> Any:
        try:
            return self._values[_identity(key)]
        except KeyError:
            raise KeyError(key) from None

    def __setitem__(self, key: _Key, value: Any) -> None:
        self._values[_identity(key)] = value

    def __delitem__(self, key: _Key) -> None:
        if key not in self:
            raise KeyError(key)
        del self._values[_identity(key)]

    def __iter__(self) -> Iterator[_Key]:
        return (key for _, key in self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mapping) and self._values == Map(other)._values

    def __repr__(self) -> str:
        return f"Map({list(self.items())!r})"


def from_pairs(pairs: list[Any]) -> dict[Any, Any] | Map:
    """A tagged map's payload as a `dict`, if one can hold it. `frame_errors` words any refusal."""
    if not all(type(pair) is list and len(pair) == 2 for pair in pairs):
        raise ValueError
    kinds = {type(key) for key, _ in pairs}
    if not all(issubclass(kind, str | int) for kind in kinds):
        raise ValueError
    held: dict[Any, Any] | Map = dict(pairs)
    if len(held) < len(pairs):
        held = Map(pairs)
    if len(held) < len(pairs) or (kinds <= {str} and "$telo" not in held):
        raise ValueError
    return held
