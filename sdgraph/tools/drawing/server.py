"""Serving Netron's page and one picture, on loopback.

Netron's own server would also serve the files of the current folder, and its page would send usage
data. This one serves nothing else, and lets the page reach no other host.
"""

import html
import re
import secrets
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript",
    ".css": "text/css",
    ".json": "application/json",
    ".png": "image/png",
    ".ico": "image/x-icon",
    ".netron": "application/octet-stream",
}
_POLICY = "default-src 'self' data: blob:; script-src 'self'; style-src 'self' 'unsafe-inline'"
_MODEL = "model.netron"


class Server(ThreadingHTTPServer):
    """A web server for Netron's files and one model, under a path that cannot be guessed."""

    def __init__(self, netron: Path, title: str, model: bytes, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        # Other users of the machine, and other pages in the browser, cannot guess it.
        self.root = f"/{secrets.token_urlsafe(12)}/"
        self.files = {path.name: path for path in netron.iterdir() if path.suffix in _TYPES}
        # Without a date, the page does not stop working after six months.
        page = re.sub(r'<meta name="date".*?>', "", (netron / "index.html").read_text("utf-8"))
        facts = {"file": _MODEL, "name": title, "type": "Python"}
        metas = "".join(f'<meta name="{k}" content="{html.escape(v)}">' for k, v in facts.items())
        page = page.replace("</head>", f"{metas}</head>", 1)
        self.generated = {"index.html": page.encode(errors="replace"), _MODEL: model}

    def handle_error(self, *_: object) -> None:
        """Ignore the error, since a browser may disconnect at any time."""


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        server, path = self.server, self.path.partition("?")[0]
        name = path.removeprefix(server.root) or "index.html"
        if not path.startswith(server.root) or name not in {*server.generated, *server.files}:
            self.send_error(404)
            return
        data = server.generated.get(name) or server.files[name].read_bytes()
        self.send_response(200)
        self.send_header("Content-Type", _TYPES[Path(name).suffix])
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Content-Security-Policy", _POLICY)
        # No report can leave the page, so it need not ask whether it may send one.
        self.send_header("Set-Cookie", f"consent=1; Path={server.root}")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_: object) -> None:
        pass
