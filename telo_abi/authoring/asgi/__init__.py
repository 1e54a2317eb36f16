"""ASGI applications as controllers. The rest of the package loads when `asgi` is called."""

from collections.abc import Callable
from typing import Any


def asgi(app: Callable[..., Any], /, *, config: Any = None, factory: bool = False) -> type[Any]:
    """Make a controller of an ASGI application: a service if given a `port`, or else a mount.

    `config` is a type hint that converts the resource's configuration. With `factory`, `app` is
    a function that returns the application, and may take `config` and `ctx` by name.
    """
    from telo_abi.authoring.asgi.controller import controller_for

    return controller_for(app, config, factory)
