"""What a resource's kind promises, and the checks that a kernel makes of it (§6.1)."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from telo_abi import codes
from telo_abi.runtime.errors import Body, Error
from telo_abi.runtime.streams.stream import Stream, lower_plain
from telo_abi.testing.schemas import (
    UNSEEN,
    Change,
    as_integer,
    changed,
    from_text,
    require_valid,
    with_defaults,
)
from telo_abi.testing.standins import Expression, as_manifest, as_written
from telo_abi.values._codec import decode, encode
from telo_abi.values.errors import INPUT_INVALID, FrameError

__tracebackhide__ = True

_CONFIG_INVALID = "ERR_RESOURCE_SCHEMA_VALIDATION_FAILED"


def _as_data(value: Any) -> Any:
    """As the controller will get it, so that a dataclass is validated as a map."""

    def lower(each: Any) -> Any:
        return UNSEEN if isinstance(each, Stream | Expression) else lower_plain(each)

    return decode(encode(value, lower))


def _without_expressions(value: Any) -> Any:
    if isinstance(value, dict):
        if "$teloCompiled" in value:
            return UNSEEN
        return {key: _without_expressions(each) for key, each in value.items()}
    return list(map(_without_expressions, value)) if isinstance(value, list) else value


def _filled(given: Any, complete: Any) -> Any:
    """What was given, with the members that only `complete` has. Streams stay as they are."""
    if isinstance(given, dict) and isinstance(complete, dict):
        return {key: _filled(given.get(key, each), each) for key, each in complete.items()} | {
            key: each for key, each in given.items() if key not in complete
        }
    if isinstance(given, list | tuple) and isinstance(complete, list):
        return list(map(_filled, given, complete))
    return given


@dataclasses.dataclass(frozen=True)
class Contract:
    """Each schema is None where nothing is declared."""

    config: Any = None
    input_type: Any = None
    output_type: Any = None
    status: Any = None
    parameters: Any = None
    returns: Any = None
    capability: str | None = None
    # The rest is known only of a kind in telo.yaml. One that a test describes gets fewer checks.
    kind: str | None = None
    folder: Path | None = None
    named: Mapping[str, Any] | None = None

    def overridden(self, config: Any, input_type: Any, output_type: Any, status: Any) -> Self:
        """With each schema that a test gives in place of its own."""
        given = dict(config=config, input_type=input_type, output_type=output_type, status=status)  # noqa: C408
        return dataclasses.replace(self, **{k: as_manifest(v) for k, v in given.items() if v})

    def invocation_types(self) -> Body:
        """The members of Controller.Create that carry it."""
        types = {"inputType": self.input_type, "outputType": self.output_type}
        return {key: as_manifest(each) for key, each in types.items() if each is not None}

    def _require(self, value: Any, schema: Any, code: str, what: str, key: str) -> None:
        prefix = f"{what} the `{key}` of {self.kind} in telo.yaml: " if self.kind else ""
        if schema is not None:
            require_valid(
                as_written(value) if self.kind else value, schema, code, self.named, prefix
            )

    def _changed(self, value: Any, schema: Any, change: Change) -> Any:
        if self.named is None:
            return value
        return changed(value, schema, change, named=self.named)

    def configuration(self, config: Body) -> Body:
        """As it crosses, once checked. A kernel fills in no default here."""
        manifest: Body = as_manifest(config)
        if self.kind is None or self.config is None:
            return manifest
        manifest = dict(self._changed(manifest, self.config, from_text))
        fields = {key: each for key, each in manifest.items() if key not in ("kind", "metadata")}
        try:
            data = _as_data(_without_expressions(fields))
        except FrameError:
            return manifest  # Sending it will say what is wrong.
        self._require(data, self.config, _CONFIG_INVALID, "the configuration breaks", "schema")
        return manifest

    def decoded(self, inputs: Any) -> Any:
        """Inputs that were typed as JSON or YAML, with their bytes, times and so on read."""
        return self._changed(inputs, self.input_type or self.parameters, from_text)

    def inputs(self, given: Any) -> Any:
        """As the controller is to get them: checked, and with their defaults."""
        if self.input_type is None:
            return given
        try:
            data = _as_data(given)
        except FrameError:
            return given  # Sending it will say what is wrong.
        complete = self._changed(data, self.input_type, with_defaults)
        self._require(complete, self.input_type, INPUT_INVALID, "the inputs break", "inputType")
        return given if complete is data else _filled(given, complete)

    def result(self, value: Any) -> Any:
        """An invocation's or a provider's, checked and with its integers as ints."""
        value = self._changed(value, self.output_type, with_defaults)
        self._require(
            value, self.output_type, codes.ERR_OUTPUT_INVALID, "the result breaks", "outputType"
        )
        return self._changed(value, self.output_type, as_integer)

    def check_arguments(self, arguments: Body) -> None:
        """Of a call to a function."""
        if self.parameters is not None:
            data = _as_data(arguments)
            self._require(data, self.parameters, INPUT_INVALID, "the arguments break", "params")

    def returned(self, value: Any) -> Any:
        """A function's result, checked."""
        self._require(value, self.returns, codes.ERR_OUTPUT_INVALID, "the result breaks", "returns")
        return value

    def check_status(self, status: Any) -> None:
        """Of a Status.Set."""
        if self.status is None:
            if self.kind is not None:
                fix = "give @telo.definition a `status`, and run `telo-py manifest`"
                raise Error(
                    codes.ERR_OBSERVED_STATE_UNDECLARED,
                    f"{self.kind} has no `status` in telo.yaml; {fix}",
                )
            return
        declared = self.status.get("properties")
        if isinstance(status, dict) and self.status and (extra := status.keys() - (declared or {})):
            raise Error(
                codes.ERR_OBSERVED_STATE_UNDECLARED, f"the status declares no {min(extra)!r}"
            )
        code = codes.ERR_OBSERVED_STATE_INVALID
        self._require(status, self.status, code, "the status breaks", "status")
