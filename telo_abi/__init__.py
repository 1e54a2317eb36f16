"""Telo controllers in plain Python. The public API is here, in `kinds` and in `testing`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from telo_abi import codes
from telo_abi.authoring.decorators import batched, controller, function
from telo_abi.protocol.version import VERSION
from telo_abi.runtime.dispatch import pools as _pools
from telo_abi.runtime.effects.chains import Chain
from telo_abi.runtime.errors import Cancelled, Error, Suspended
from telo_abi.runtime.loading.ray_options import Ray
from telo_abi.runtime.streams.stream import Stream
from telo_abi.values import Duration, Map, Secret, Timestamp, UInt, Url, register_type
from telo_abi.web import asgi

if TYPE_CHECKING:
    from telo_abi.authoring.batch_sinks import BatchSink
    from telo_abi.authoring.children import Analysis, Child, Diagnostic
    from telo_abi.authoring.context import Context
    from telo_abi.authoring.definitions import Bindings, Keywords, Slot, definition
    from telo_abi.authoring.effects import Effect
    from telo_abi.authoring.fields import Accessor, Expr, Module, Text
    from telo_abi.authoring.files import File
    from telo_abi.authoring.handler_sinks import sink
    from telo_abi.authoring.hints import converter, json_schema, result_converter
    from telo_abi.authoring.interfaces import Interface, method
    from telo_abi.authoring.needs import Need
    from telo_abi.authoring.references import Ref
    from telo_abi.authoring.regions import CancellationSource, Span, Zone
    from telo_abi.authoring.tokens import CancellationToken
    from telo_abi.authoring.validation import Issue, Validator, Verdict
    from telo_abi.authoring.writers import Writer
    from telo_abi.values.plain_json import Json
else:
    # Many controllers use none of those, and start sooner for not importing them.
    _ON_FIRST_USE = {
        "authoring.context": ["Context"],
        "authoring.effects": ["Effect"],
        "authoring.children": ["Analysis", "Child", "Diagnostic"],
        "authoring.files": ["File"],
        "authoring.writers": ["Writer"],
        "authoring.fields": ["Accessor", "Expr", "Module", "Text"],
        "authoring.handler_sinks": ["sink"],
        "authoring.hints": ["converter", "json_schema", "result_converter"],
        "authoring.interfaces": ["Interface", "method"],
        "authoring.needs": ["Need"],
        "authoring.references": ["Ref"],
        "authoring.regions": ["CancellationSource", "Span", "Zone"],
        "authoring.validation": ["Issue", "Validator", "Verdict"],
        "authoring.batch_sinks": ["BatchSink"],
        "authoring.tokens": ["CancellationToken"],
        "authoring.definitions": ["Bindings", "Keywords", "Slot", "definition"],
        "values.plain_json": ["Json"],
    }

    def __getattr__(name: str) -> object:
        for module, names in _ON_FIRST_USE.items():
            if name in names:
                value = globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


def _make_pool(instance: Any, plan: _pools.Plan) -> _pools.Pool:
    from telo_abi.replicas.pool import Pool

    return Pool(instance, plan)


# Replicas are built on the carriers and the runtime, so neither of those can import them.
_pools.make_pool = _make_pool

__version__ = VERSION

__all__ = [
    "Accessor",
    "Analysis",
    "BatchSink",
    "Bindings",
    "CancellationSource",
    "CancellationToken",
    "Cancelled",
    "Chain",
    "Child",
    "Context",
    "Diagnostic",
    "Duration",
    "Effect",
    "Error",
    "Expr",
    "File",
    "Interface",
    "Issue",
    "Json",
    "Keywords",
    "Map",
    "Module",
    "Need",
    "Ray",
    "Ref",
    "Secret",
    "Slot",
    "Span",
    "Stream",
    "Suspended",
    "Text",
    "Timestamp",
    "UInt",
    "Url",
    "Validator",
    "Verdict",
    "Writer",
    "Zone",
    "asgi",
    "batched",
    "codes",
    "controller",
    "converter",
    "definition",
    "function",
    "json_schema",
    "method",
    "register_type",
    "result_converter",
    "sink",
]
