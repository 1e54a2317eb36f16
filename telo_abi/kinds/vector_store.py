"""`VectorStore.Store`: vectors with metadata, searched by similarity."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import telo_abi as telo


@dataclass
class Record:
    id: str
    vector: list[float]
    metadata: dict[str, telo.Json] | None = None


@dataclass
class Upserted:
    ids: list[str]


@dataclass
class QueryOptions:
    top_k: int = 10
    include_vectors: bool = False
    metadata_filter: dict[str, telo.Json] | None = None


@dataclass
class Match:
    """A higher `score` is nearer. `vector` is there only if it was asked for."""

    id: str
    score: float
    metadata: dict[str, telo.Json] | None = None
    vector: list[float] | None = None


@dataclass
class Matches:
    matches: list[Match]


@dataclass
class DeleteOptions:
    """The records with those ids, and also those that the filter matches."""

    ids: list[str] | None = None
    metadata_filter: dict[str, telo.Json] | None = None


@dataclass
class Removed:
    removed: int


class Store(
    telo.Interface, kind="VectorStore.Store", source="oci://ghcr.io/telorun/vector-store@0.10.3"
):
    """An index of vectors. It refuses a vector of the wrong length, and an unknown operator."""

    async def upsert(self, items: list[Record]) -> Upserted:
        """Add these, replacing any that have the same ids."""

    async def query(self, vector: list[float], options: QueryOptions) -> Matches:
        """The nearest records, nearest first."""

    async def delete(self, options: DeleteOptions) -> Removed:
        """Remove records, and count them."""


Test = Callable[[Any], bool]

_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def matcher(metadata_filter: Mapping[str, Any] | None) -> Test:
    """A function that says whether a record's metadata passes the filter, for a store to use."""
    tests = [_clause(key, each) for key, each in (metadata_filter or {}).items()]
    return lambda metadata: all(test(metadata or {}) for test in tests)


def _clause(key: str, condition: Any) -> Test:
    if key in ("$and", "$or") and _is_list_of(condition, Mapping):
        tests, join = list(map(matcher, condition)), all if key == "$and" else any
        return lambda metadata: join(test(metadata) for test in tests)
    if key == "$not" and isinstance(condition, Mapping):
        inner = matcher(condition)
        return lambda metadata: not inner(metadata)
    if key.startswith("$"):
        raise _unsupported(key)
    operands = condition if isinstance(condition, Mapping) else {"$eq": condition}
    tests = [_comparison(name, operand) for name, operand in operands.items()]
    # A field that is absent equals nothing, not even null.
    return lambda metadata: all(test(metadata.get(key, ...)) for test in tests)


def _comparison(name: str, operand: Any) -> Test:
    if name in _ORDERS and _is_number(operand):
        return lambda value: _is_number(value) and _ORDERS[name](value, operand)
    options = [operand] if name in ("$eq", "$ne") else operand if name in ("$in", "$nin") else None
    if not _is_list_of(options, str | int | float | None):
        raise _unsupported(name)
    wanted = [(each, isinstance(each, bool)) for each in options or ()]
    return lambda value: ((value, isinstance(value, bool)) in wanted) == (name in ("$eq", "$in"))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_list_of(value: Any, kind: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, kind) for each in value)


def _unsupported(name: str) -> telo.Error:
    message = f"the metadata filter's {name!r} is no operator, or has the wrong kind of operand"
    return telo.Error(telo.codes.ERR_INPUT_INVALID, message)
