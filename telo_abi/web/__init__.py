"""ASGI applications as controllers. The rest of the package loads when `asgi` is called."""

from collections.abc import Callable
from typing import Any

from telo_abi.authoring import decorators
from telo_abi.authoring.decorators import Count, Place


def asgi(
    app: Callable[..., Any],
    /,
    *,
    config: Any = None,
    factory: bool = False,
    replicas: Count | None = None,
    max_calls: Count | None = None,
    max_memory: Count | None = None,
    placement: Place | None = None,
) -> type[Any]:
    """Make a controller of an ASGI application: a service if given a `port`, or else a mount.

    `config` is a type hint that converts the resource's configuration. With `factory`, `app` is
    a function that returns the application, and may take `config` and `ctx` by name.
    The rest are as for `telo.controller`, and for a mount only.
    """
    from telo_abi.web.controller import controller_for

    mark = decorators.controller(
        replicas=replicas, max_calls=max_calls, max_memory=max_memory, placement=placement
    )
    return mark(controller_for(app, config, factory))
