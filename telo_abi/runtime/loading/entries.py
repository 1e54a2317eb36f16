"""One instance's entry points and methods, and what their functions are supplied with."""

from collections.abc import Callable
from typing import Any, NamedTuple

from telo_abi.runtime.loading.options import Batching
from telo_abi.runtime.loading.signatures import Convert, Signature
from telo_abi.values.errors import FrameError

# An interface's method is among an instance's entries as this and its name in camelCase.
METHOD = "."


class Batch(NamedTuple):
    """A batched handler. Each caller's input and result is converted by itself."""

    settings: Batching
    convert_input: Convert | None
    convert_result: Convert | None


class Entry(NamedTuple):
    """One entry point of one instance, ready to `run` with the request's value."""

    run: Callable[[Any], Any]
    is_async: bool
    is_generator: bool
    reason: str
    # For what it returns, once that has been awaited.
    convert_result: Convert | None = None
    batch: Batch | None = None
    # For a method: its caller gets a stream at once, and has nothing to await.
    is_stream: bool = False


class Injectables(NamedTuple):
    """What one instance's functions can ask for by name, and what converts by its contract."""

    label: str
    manifest: Any
    context: Callable[[], object]
    contract: Convert | None

    def to(self, signature: Signature) -> dict[str, Any]:
        keywords: dict[str, Any] = {}
        if "ctx" in signature.supplied:
            keywords["ctx"] = self.context()
        if "config" in signature.supplied:
            keywords["config"] = self.config(signature.convert_config)
        return keywords

    def config(self, convert: Convert | None) -> Any:
        config = self.manifest
        if isinstance(config, dict):
            config = {key: config[key] for key in config if key not in ("kind", "metadata")}
        try:
            return config if convert is None else convert(config)
        except FrameError as error:
            reason = f"the configuration of {self.label}: {error.reason}"
            raise FrameError(error.code, reason, error.path) from None
