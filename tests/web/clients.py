"""One HTTP client for an application, whether it listens on a port or is mounted."""

from contextlib import contextmanager

import httpx

import telo_abi as telo

PREFIX = "/shop"


class _Body(httpx.SyncByteStream):
    def __init__(self, stream):
        self.stream = stream

    def __iter__(self):
        try:
            yield from self.stream
        except telo.Error as error:
            raise httpx.RemoteProtocolError(str(error)) from None

    def close(self):
        self.stream.close()


class _Invocations(httpx.BaseTransport):
    """Plays the kernel's own server."""

    def __init__(self, resource):
        self.resource = resource

    def handle_request(self, request):
        inputs = {
            "method": request.method,
            "url": request.url.raw_path.decode(),
            "rootPath": PREFIX,
            "headers": [[each.decode("latin-1") for each in pair] for pair in request.headers.raw],
            "client": ["127.0.0.1", 50000.0],
        }
        if request.method not in ("GET", "HEAD"):
            inputs["body"] = telo.Stream(iter(request.stream))
        answer = self.resource.invoke(inputs)
        headers = [tuple(pair) for pair in answer["headers"]]
        return httpx.Response(answer["status"], headers=headers, stream=_Body(answer["body"]))


@contextmanager
def served(kernel, controller, form, **config):
    """Yields a client, whose `resource` is the application."""
    if form == "service":
        resource = kernel.start(controller, port=0, **config)
        options = {"base_url": f"http://127.0.0.1:{resource.status['port']}"}
    else:
        resource = kernel.start(controller, **config)
        options = {"base_url": f"http://127.0.0.1{PREFIX}", "transport": _Invocations(resource)}
    with resource, httpx.Client(**options, timeout=30, trust_env=False, verify=False) as client:
        client.resource = resource
        yield client


def said(kernel):
    return [record["message"] for record in kernel.logs]
