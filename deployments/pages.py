"""The reports and the history on loopback, for the links in Prefect's UI. Nothing else in the home is served."""

import base64
import hmac
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from verascope.report.history import history_page
from verascope.store.paths import home


class _Pages(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        # Another site's page could reach this port under a name of its own.
        if self.headers.get("Host", "").rpartition(":")[0] not in ("127.0.0.1", "localhost"):
            return self.send_error(403)
        if not self._is_let_in():
            return self._send(401, b"", {"WWW-Authenticate": 'Basic realm="Verascope"'})
        if self.path in ("/", "/history.html"):
            return self._send(200, history_page(lambda run: f"{run.id}/report.html").encode(), {})
        named = re.fullmatch(r"/([\w-]+)/report\.html", self.path)
        if not named or not (report := home() / "runs" / named[1] / "report.html").is_file():
            return self.send_error(404)
        self._send(200, report.read_bytes(), {})

    def _is_let_in(self) -> bool:
        """By the same login as the Prefect server, if that has one."""
        login = os.environ.get("PREFECT_SERVER_API_AUTH_STRING", "").encode()
        return not login or hmac.compare_digest(
            self.headers.get("Authorization", "").encode(), b"Basic " + base64.b64encode(login)
        )

    def _send(self, status: int, body: bytes, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in (
            headers | {"Content-Type": "text/html; charset=utf-8", "Content-Length": str(len(body))}
        ).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def serving_pages(port: int) -> Iterator[str]:
    """Yields their address: on this port if it is free, so that earlier nights' links keep working."""
    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), _Pages)
    except (OSError, OverflowError):
        server = ThreadingHTTPServer(("127.0.0.1", 0), _Pages)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()
