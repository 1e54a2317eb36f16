"""A Starlette application as a Telo service, which asks another resource for its prices."""

from dataclasses import dataclass

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

import telo_abi as telo


@dataclass
class Config:
    handler: telo.Ref
    timeout_seconds: float = 30


@dataclass
class Quote:
    price: float | None = None


async def health(request: Request) -> Response:
    return PlainTextResponse("ok")


async def price(request: Request) -> Response:
    ctx: telo.Context = request.scope["telo.ctx"]
    config: Config = request.scope["telo.config"]
    item = request.path_params["item"]
    try:
        async with ctx.cancellation(timeout=config.timeout_seconds):
            quote: Quote = await config.handler.invoke({"item": item}, returns=Quote)
    except TimeoutError:
        return PlainTextResponse("the deadline passed", status_code=504)
    if quote.price is None:
        return JSONResponse({"error": f"no price for {item}"}, status_code=404)
    return JSONResponse({"item": item, "price": quote.price})


app = Starlette(routes=[Route("/health", health), Route("/prices/{item}", price)])
Server = telo.asgi(app, config=Config)
