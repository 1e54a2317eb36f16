"""The existing application. It knows nothing of Telo, and is handed the function that quotes."""

from collections.abc import Awaitable, Callable

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route


def create_app(quote: Callable[[str], Awaitable[float | None]]) -> Starlette:
    async def health(request: Request) -> Response:
        return PlainTextResponse("ok")

    async def price(request: Request) -> Response:
        item = request.path_params["item"]
        amount = await quote(item)
        if amount is None:
            return JSONResponse({"error": f"no price for {item}"}, status_code=404)
        return JSONResponse({"item": item, "price": amount})

    return Starlette(routes=[Route("/health", health), Route("/prices/{item}", price)])
