"""HTTP on loopback. It checks each request, and hands those that pass to the run's own thread."""

import json
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from threading import Thread
from typing import Any, cast
from urllib.parse import unquote_to_bytes
from wsgiref.types import StartResponse, WSGIEnvironment

from pydantic import ValidationError
from waitress import wasyncore
from waitress.server import BaseWSGIServer, create_server

from safeopt_hil.service.messages import Answer, Report, Request, error

LOOPBACK = "127.0.0.1"
MOST_BYTES = 64_000
"""Of a request's body, and of its headers."""
THREADS = 8
FORM_FIELD = b"json="
"""Octave's webwrite can only post a form, and neither it nor MATLAB's gives the body of an error."""
BROWSER_HEADERS = ("HTTP_ORIGIN", "HTTP_REFERER", "HTTP_SEC_FETCH_SITE")


class _Application:
    def __init__(self, submit: Callable[[Request], None]) -> None:
        self.token, self._submit = secrets.token_hex(16), submit

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        body = environ["wsgi.input"].read()
        if is_form := body.startswith(FORM_FIELD):
            body = unquote_to_bytes(body.removeprefix(FORM_FIELD).replace(b"+", b" "))
        refusal = self._refusal(environ)
        answer = refusal or self._answer(environ["PATH_INFO"].rpartition("/")[2], body)
        status = HTTPStatus.OK if is_form and refusal is None else answer.status
        data = json.dumps(answer.body).encode()
        start_response(
            f"{status.value} {status.phrase}",
            [("Content-Type", "application/json"), ("Content-Length", str(len(data)))],
        )
        return [data]

    def _refusal(self, environ: WSGIEnvironment) -> Answer | None:
        """A web page can post to loopback, and can have its own site's name point there."""
        host = environ.get("HTTP_HOST", LOOPBACK).partition(":")[0].lower()
        if host not in (LOOPBACK, "localhost") or any(name in environ for name in BROWSER_HEADERS):
            return error(HTTPStatus.FORBIDDEN, "web_page", "Requests from web pages are refused.")
        token, _, verb = environ["PATH_INFO"].removeprefix("/").partition("/")
        if not secrets.compare_digest(token.encode(), self.token.encode()):
            return error(HTTPStatus.FORBIDDEN, "token", "Use the whole address that `serve` printed at its last start.")
        if verb not in ("next", "result"):
            return error(HTTPStatus.NOT_FOUND, "path", "Add /next or /result to the address.")
        if environ["REQUEST_METHOD"] != "POST":
            return error(HTTPStatus.METHOD_NOT_ALLOWED, "method", "Use POST.")
        return None

    def _answer(self, verb: str, body: bytes) -> Answer:
        try:
            request = Request(Report.model_validate_json(body) if verb == "result" else None)
        except ValidationError as invalid:
            first = invalid.errors()[0]
            place = ".".join(map(str, first["loc"])) or "the body"
            return error(
                HTTPStatus.BAD_REQUEST,
                "malformed",
                f"{place:.80}: {first['msg']}. Nothing was recorded. Send the result again, as in "
                '{"trial": 17, "readings": {"trunk": 0.02}, "current_ua": 198}.',
            )
        self._submit(request)
        return request.answer.result()


@contextmanager
def listening(submit: Callable[[Request], None]) -> Iterator[str]:
    """Yields the address, on a free port. Answer every request that was submitted before leaving."""
    application = _Application(submit)
    sockets: dict[int, Any] = {}
    server = create_server(
        application,
        sockets,
        host=LOOPBACK,
        port=0,
        threads=THREADS,
        max_request_body_size=MOST_BYTES,
        max_request_header_size=MOST_BYTES,
    )
    assert isinstance(server, BaseWSGIServer)
    thread = Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield f"http://{LOOPBACK}:{server.getsockname()[1]}/{application.token}"
    finally:
        server.task_dispatcher.shutdown()  # each thread first sends its last answer
        cast(Any, server.trigger).pull_trigger(lambda: wasyncore.close_all(sockets))
        thread.join()
