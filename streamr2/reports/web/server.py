"""Answers requests for the pages and for `/metrics`. It only reads the monitor."""

import socket
import threading
from collections.abc import Iterable
from http import HTTPStatus
from socketserver import ThreadingMixIn
from urllib.parse import parse_qsl
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app

from streamr2.inputs.durations import duration_seconds
from streamr2.inputs.text import without_passwords
from streamr2.monitor.kept_rows import as_columns
from streamr2.monitor.reader import overview, reading, view, worst_kept
from streamr2.monitor.store.catalogue import UnknownName
from streamr2.monitor.store.ledger import log
from streamr2.prometheus import MOST_SERIES, Collector
from streamr2.reports.web import pages

ROWS_SHOWN = 20
PAGES_AT_ONCE = 2  # more wait their turn, since each may take a second and much memory
IDLE_SECONDS = 60  # after which a silent client is dropped
HEADERS = [
    ("Content-Type", "text/html; charset=utf-8"),
    # Even if a name were ever to slip through unescaped, it could run nothing and load nothing.
    ("Content-Security-Policy", "default-src 'none'; img-src data:; style-src 'unsafe-inline'"),
    ("X-Content-Type-Options", "nosniff"),
    ("Cache-Control", "no-store"),
]


class BadRequest(Exception):
    """Its text says what is wrong with the address that was asked for."""


class Site:
    """A WSGI application. It opens the monitor anew for each request, so it outlives an outage."""

    def __init__(self, address: str, window: str | None, show_rows: bool) -> None:
        self._address, self._window, self._show_rows = address, window, show_rows
        # Describing collects once, so a wrong file or window stops the start.
        registry = CollectorRegistry(auto_describe=True)
        registry.register(Collector(address, window))
        self._metrics = make_wsgi_app(registry)
        self._turns = threading.Semaphore(PAGES_AT_ONCE)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path, method, headers = environ["PATH_INFO"], environ["REQUEST_METHOD"], HEADERS
        try:
            if path == "/metrics":
                answer: Iterable[bytes] = self._metrics(environ, start_response)
                return answer
            if method in ("GET", "HEAD"):
                status, text = HTTPStatus.OK, self._page(path, environ.get("QUERY_STRING", ""))
            else:
                headers = [*HEADERS, ("Allow", "GET, HEAD")]
                status, text = _problem(HTTPStatus.METHOD_NOT_ALLOWED, "This site is read-only.")
        except BadRequest as error:
            status, text = _problem(HTTPStatus.BAD_REQUEST, str(error))
        except UnknownName as error:
            status, text = _problem(HTTPStatus.NOT_FOUND, str(error))
        except (OSError, ValueError) as error:
            reason = f"The monitor's database cannot be read, so no status is known: {error}"
            log.error("%s", without_passwords(reason))
            status, text = _problem(HTTPStatus.SERVICE_UNAVAILABLE, reason)
        body = text.encode(errors="backslashreplace")
        start_response(f"{status} {status.phrase}", [*headers, ("Content-Length", str(len(body)))])
        return [] if method == "HEAD" else [body]

    def _page(self, path: str, query: str) -> str:
        if path not in ("/", "/model"):
            raise UnknownName("there is no such page")
        asked = {} if path == "/" else _asked(query)
        with self._turns, reading(self._address) as monitor:
            if not asked:
                found = overview(monitor, pages.USUAL_SPAN, self._window, MOST_SERIES)
                return pages.index_page(*found)
            model, segment, since = asked["name"], asked.get("segment"), asked["since"]
            shown = view(monitor, model, segment, since, self._window, MOST_SERIES)
            rows, note = None, ""
            if self._show_rows:
                first = pages.fault_began(shown) or since
                kept, note = worst_kept(monitor, [model], segment, first, ROWS_SHOWN)
                rows = as_columns(kept)
            return pages.model_page(shown, since, rows, note)


def _asked(query: str) -> dict[str, str]:
    try:
        asked = {"since": pages.USUAL_SPAN} | dict(parse_qsl(query, errors="surrogatepass"))
    except UnicodeError:
        raise BadRequest("the address is not valid UTF-8") from None
    if "name" not in asked:
        raise BadRequest("the address names no model, as model?name=eta would")
    try:
        duration_seconds(asked["since"], "since")
    except ValueError:
        raise BadRequest(
            f"the span is {asked['since']!r:.60}; give the likes of 6h or 7d"
        ) from None
    return asked


def _problem(status: HTTPStatus, reason: str) -> tuple[HTTPStatus, str]:
    return status, pages.problem_page(status.phrase, without_passwords(reason))


class _QuietHandler(WSGIRequestHandler):
    timeout = IDLE_SECONDS

    def log_message(self, format: str, *args: object) -> None:
        """A line for each scrape would drown what matters."""


def listening(site: Site, host: str, port: int) -> WSGIServer:
    """Make a server that has bound its address, with a thread for each request."""
    family, *_, address = socket.getaddrinfo(
        host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
    )[0]

    class Server(ThreadingMixIn, WSGIServer):
        address_family, daemon_threads = family, True

    server = Server((str(address[0]), port), _QuietHandler)
    server.set_app(site)
    return server
