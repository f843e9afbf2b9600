"""suffice serve"""

import ipaddress
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from suffice.cli.cases import load_plan
from suffice.cli.options import NO_GOAL, Goal
from suffice.cli.terminal import say
from suffice.errors import SufficeError
from suffice.runtime.extras import require


def serve(
    model: Path,
    /,
    *,
    host: str = "127.0.0.1",
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**16))] = 8000,
    allow_host: Sequence[str] = (),
    name: str | None = None,
    purpose: str | None = None,
    scorer: str | None = None,
    goal: Goal = NO_GOAL,
) -> None:
    """Take cases in a browser, or through a JSON API.

    Parameters
    ----------
    model
        A file that fit wrote.
    host
        The address to listen on. Default: 127.0.0.1, which only this machine can reach.
    port
        Default: 8000. With 0, any free port.
    allow_host
        A further name or address that clients may use for this server. Repeat for more.
    name
        The page's title. Default: the model file's name.
    purpose
        A line under it that says what the model is for. Default: its label column and classes.
    scorer
        For an imitation: your model, as imitate takes it, to answer the cases that stay in doubt.
    """
    uvicorn = require("uvicorn", "web", "suffice serve")
    require("starlette", "web", "suffice serve")

    from suffice.web.app import LOOPBACK, application

    app = application(
        load_plan(model, goal, scorer=scorer), [*LOOPBACK, host, *allow_host], name or model.stem, purpose
    )
    with _listener(host, port) as listener:
        address, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(address).is_loopback:
            say("note: Other machines can reach this server, and it has no login or encryption.")
        say(f"Serving {model} at http://{f'[{host}]' if ':' in host else host}:{port}/ until Ctrl-C.")
        # No access log: a client may well put values in an address.
        config = uvicorn.Config(app, access_log=False, log_level="error", ws="none", timeout_graceful_shutdown=2)
        uvicorn.Server(config).run([listener])


def _listener(host: str, port: int) -> socket.socket:
    if not host.strip():
        raise SufficeError("--host is empty. Give an address, or leave the option out.")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        raise SufficeError(f"Cannot listen on {host}, port {port} ({error}). Give another --port or --host.") from None
    # asyncio does this only for sockets that it made. Without it, each reply on a kept connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
