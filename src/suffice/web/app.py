"""The ASGI application. It keeps nothing between requests, and logs no value."""

import asyncio
import json
import re
from collections.abc import Collection
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from suffice.errors import SufficeError
from suffice.plans.plan import Plan
from suffice.plans.table import TablePlan
from suffice.web.api import about_case, about_plan, explained, openapi

MOST_BYTES = 2**18
MOST_SECONDS = 10  # for a body to arrive
LOOPBACK = ("localhost", "127.0.0.1", "::1")
_JSON = "application/json"
_FILES = {
    "/": ("page.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/fields.js": ("fields.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


def application(
    plan: Plan, hosts: Collection[str] = LOOPBACK, name: str = "suffice", purpose: str | None = None
) -> ASGIApp:
    """Serve a plan to requests that are addressed to one of `hosts`."""
    explained(plan.start())  # any compiling happens now, not in the first request
    assert isinstance(plan, TablePlan)  # no other kind starts a case

    async def case(request: Request) -> Response:
        # A step takes microseconds, so a thread would only add to the wait.
        return _reply(json.dumps(about_case(plan.resume(await _json_body(request)))))

    async def explain(request: Request) -> Response:
        return _reply(json.dumps(explained(plan.resume(await _json_body(request)))))

    routes = [
        *(
            _fixed(path, files("suffice.web").joinpath(file).read_text("utf-8"), kind)
            for path, (file, kind) in _FILES.items()
        ),
        _fixed("/openapi.json", json.dumps(openapi(version("suffice"))), _JSON),
        _fixed("/api/model", json.dumps(about_plan(plan, name, purpose)), _JSON),
        Route("/api/case", case, methods=["POST"]),
        Route("/api/explain", explain, methods=["POST"]),
    ]
    app = Starlette(routes=routes, exception_handlers={HTTPException: _refusal, SufficeError: _refusal})
    allowed = {host.lower().strip("[]") for host in hosts}

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        # Without this, any web page could point its own name at this machine and read the answers.
        host = "" if scope["type"] == "lifespan" else Headers(scope=scope).get("host", "")
        if scope["type"] == "lifespan" or re.sub(r":\d+$", "", host).lower().strip("[]") in allowed:
            await app(scope, receive, send)
        else:
            error = "This server does not answer to that name. Start it with --allow-host NAME."
            await _reply(json.dumps({"error": error}), status=421)(scope, receive, send)

    return guarded


def _reply(body: str, kind: str = _JSON, status: int = 200) -> Response:
    return Response(body, status, _HEADERS, kind)


def _fixed(path: str, body: str, kind: str) -> Route:
    async def send(request: Request) -> Response:
        return _reply(body, kind)

    return Route(path, send)


async def _refusal(request: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        return _reply(json.dumps({"error": str(error)}), status=422)
    reply = _reply(json.dumps({"error": error.detail}), status=error.status_code)
    reply.headers.update(error.headers or {})
    return reply


async def _json_body(request: Request) -> dict[str, Any]:
    if request.headers.get("content-type", "").split(";")[0].strip().lower() != _JSON:
        raise HTTPException(415, f"Send the header Content-Type: {_JSON}.")
    too_large = HTTPException(413, f"A request may hold at most {MOST_BYTES >> 10} KB.")
    body = bytearray()
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise too_large
    try:
        async with asyncio.timeout(MOST_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MOST_BYTES:
                    raise too_large
        case = json.loads(body)
    except TimeoutError, ClientDisconnect:
        raise HTTPException(408, f"The body did not arrive within {MOST_SECONDS} seconds.") from None
    except ValueError, RecursionError:
        raise HTTPException(400, "The body is not JSON. See /openapi.json.") from None
    if not isinstance(case, dict):
        raise HTTPException(422, "The body must be a JSON object. See /openapi.json.")
    return case
