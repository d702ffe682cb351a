"""The read-only server of the web page."""

import asyncio
import io
import ipaddress
import logging
import socket
import ssl
import sys
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
import pydantic
from aiohttp import web

from beam_rda.errors import DatabaseError, LimitError, ParameterError, RdaError
from beam_rda.hub.lake import Lake, Login
from beam_rda.hub.web.answers import EXPORTS, Answers
from beam_rda.hub.web.logins import SESSION_SECONDS, Logins
from beam_rda.hub.web.menus import Choices

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
_PAGE = Path(__file__).with_name("page")
_COOKIE = "rda_hub"
_SEARCHES, _EXPORTS, _WAITING = 4, 2, 32
_STALLED_SECONDS = 120
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def serve(
    lake: Lake, login: Login, host: str, port: int, names: Sequence[str], certificate: str | None, key: str | None
) -> None:
    logins, tls = Logins(login), None
    if not logins.kinds and (names or not _is_loopback(host)):
        raise ParameterError(
            f"Others could reach the server at {(names or [host])[0]}, so it needs a login. "
            "Give --token-env, or `login` in the profile."
        )
    try:
        if certificate:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            tls.load_cert_chain(certificate, key)
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ParameterError(f"Cannot serve at {host}, port {port}: {error}") from None
    if not tls and not _is_loopback(host):
        print(
            "Without --certificate or a proxy that speaks HTTPS, logins and rows travel in the clear.", file=sys.stderr
        )
    lake.tables()  # a profile that does not work fails here
    place = f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
    own = [] if _is_loopback(host) else [socket.gethostname()]
    web.run_app(
        Server(lake, logins, [host, *names, *own]).application(),
        sock=listener,
        ssl_context=tls,
        access_log=None,
        shutdown_timeout=1,
        print=lambda _: print(f"The data hub is at {place}", flush=True),
    )


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _json(content: Any, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(content, default=tuple), status=status, content_type="application/json")


class Server:
    def __init__(self, lake: Lake, logins: Logins, names: Sequence[str] = ()) -> None:
        self.answers, self.logins = Answers(lake), logins
        self.names = {"localhost", *(name.lower() for name in names)}
        self.searching, self.waiting, self.exporting = ThreadPoolExecutor(_SEARCHES), 0, 0

    def application(self) -> web.Application:
        app = web.Application(
            middlewares=[self._guarded], client_max_size=1 << 14, handler_args={"max_line_size": 1 << 17}
        )
        app.on_response_prepare.append(_secured)
        app.add_routes(
            [
                web.get("/api/tables", self._tables),
                web.get("/api/{question:table|search|values}", self._answer),
                web.get("/api/export", self._export, allow_head=False),
                web.post("/api/login", self._log_in),
                web.post("/api/logout", self._log_out),
                web.get("/", _file),
                *(web.get(f"/{path.name}", _file) for path in _PAGE.iterdir()),
            ]
        )
        return app

    @web.middleware
    async def _guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not self._is_own(request):
            return _json({"error": "The server does not go by this name. Start it with --name."}, 421)
        is_api = request.path.startswith("/api/")
        if is_api and request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
            return _json({"error": "Another site's page may not ask this."}, 403)
        try:
            if is_api and request.method != "POST" and not await self._is_admitted(request):
                return _json({"error": "Log in first.", "login": self.logins.kinds}, 401)
            return await handler(request)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            return _json({"error": f"{'.'.join(map(str, first['loc']))}: {first['msg']}."}, 400)
        except RdaError as error:
            return _json({"error": str(error)}, 502 if isinstance(error, DatabaseError) else 400)

    def _is_own(self, request: web.Request) -> bool:
        """Another site's name may be made to resolve to this machine. An address in digits cannot be."""
        with suppress(ValueError, TypeError):
            name = (request.url.host or "").lower() if "Host" in request.headers else ""
            if name in self.names or _is_loopback(name):
                return True
            return bool(request.transport) and name == request.get_extra_info("sockname")[0]
        return False

    async def _is_admitted(self, request: web.Request) -> bool:
        if self.logins.admits(request.cookies.get(_COOKIE, "")):
            return True
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        session = scheme.lower() == "bearer" and self.logins.open(request.remote or "", "", token)
        self.logins.close(session or "")
        return bool(session)

    async def _log_in(self, request: web.Request) -> web.Response:
        given = _Credentials.model_validate_json(await request.read())
        session = await asyncio.to_thread(self.logins.open, request.remote or "", given.user, given.password)
        if session is None:
            return _json({"error": "That is not right. Try again.", "login": self.logins.kinds}, 401)
        response = _json({})
        is_secure = request.secure or request.headers.get("X-Forwarded-Proto") == "https"
        response.set_cookie(
            _COOKIE, session, max_age=SESSION_SECONDS, httponly=True, samesite="Strict", secure=is_secure
        )
        return response

    async def _log_out(self, request: web.Request) -> web.Response:
        self.logins.close(request.cookies.get(_COOKIE, ""))
        return _json({})

    async def _in_turn(self, work: Callable[..., Any], *arguments: Any) -> Any:
        if self.waiting >= _WAITING:
            raise LimitError("The server is busy. Try again in a moment.")
        self.waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self.searching, work, *arguments)
        finally:
            self.waiting -= 1

    async def _tables(self, _: web.Request) -> web.Response:
        return _json({"tables": await self._in_turn(self.answers.tables), "login": self.logins.kinds})

    async def _answer(self, request: web.Request) -> web.Response:
        answer = getattr(self.answers, request.match_info["question"])
        return _json(await self._in_turn(answer, Choices.model_validate(dict(request.query))))

    async def _export(self, request: web.Request) -> web.StreamResponse:
        """With `check`, it only says whether it would."""
        choices, format = Choices.model_validate(dict(request.query)), request.query.get("format", "csv")
        write = await self._in_turn(self.answers.export, choices, format)
        if self.exporting >= _EXPORTS:
            raise LimitError(f"{_EXPORTS} exports are running already. Try again when one has ended.")
        if "check" in request.query:
            return _json({})
        name = "".join(char if char.isascii() and char.isalnum() else "_" for char in choices.table)
        response = web.StreamResponse(
            headers={"Content-Type": EXPORTS[format], "Content-Disposition": f'attachment; filename="{name}.{format}"'}
        )
        self.exporting += 1
        try:
            await response.prepare(request)
            file = io.BufferedWriter(_Sent(response, asyncio.get_running_loop()), 1 << 18)
            await asyncio.to_thread(write, file)
            await asyncio.to_thread(file.flush)
        except Exception as error:
            logging.getLogger(__name__).warning("An export of %s broke off: %s", name, error)
            if request.transport:  # so that the browser does not keep half a file as if it were whole
                request.transport.abort()
        finally:
            self.exporting -= 1
        return response


class _Credentials(pydantic.BaseModel):
    user: str = ""
    password: str


class _Sent(io.RawIOBase):
    """A response as a file for another thread, which waits while the client is behind."""

    def __init__(self, response: web.StreamResponse, loop: asyncio.AbstractEventLoop) -> None:
        self.response, self.loop = response, loop

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        asyncio.run_coroutine_threadsafe(self.response.write(bytes(data)), self.loop).result(_STALLED_SECONDS)
        return len(data)


async def _file(request: web.Request) -> web.FileResponse:
    return web.FileResponse(_PAGE / (request.path[1:] or "index.html"))


async def _secured(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
