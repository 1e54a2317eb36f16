"""A Django project in one module."""

import asyncio
import hashlib
import logging

from django.conf import settings
from django.core.asgi import get_asgi_application
from django.http import JsonResponse, StreamingHttpResponse
from django.urls import path, reverse

import telo_abi as telo

log = logging.getLogger(__name__)


def stock(request, item):
    backend = request.scope["telo.ctx"].resolve(request.scope["telo.config"]["backend"])
    log.info("looking for %s", item)
    found = backend.sync.invoke({"item": item})
    return JsonResponse({"found": found, "upload": reverse("upload")})


def upload(request):
    digest = hashlib.sha256(request.FILES["file"].read()).hexdigest()
    return JsonResponse([request.POST["title"], digest], safe=False)


async def events(request):
    async def produce():
        try:
            yield "data: first\n\n"
            await asyncio.Event().wait()
        finally:
            log.info("the events stopped")

    return StreamingHttpResponse(produce(), content_type="text/event-stream")


def broken(request):
    raise KeyError("a secret")


urlpatterns = [
    path("stock/<item>", stock),
    path("upload", upload, name="upload"),
    path("events", events),
    path("broken", broken),
]
settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1"], SECRET_KEY="for tests")
Site = telo.asgi(get_asgi_application())
