"""A web server on the loopback interface, which serves a folder and can misbehave."""

import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

_RANGE = r"bytes=(\d+)-(\d+)"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        server, name = self.server, unquote(urlsplit(self.path).path[1:])
        if not (path := server.folder / name).is_file():
            server.requests.append((name, 0))
            self.send_error(404)
            return
        status = path.stat()
        fault = server.fault if len(server.requests) >= server.sound_replies else None
        start, stop = 0, status.st_size
        asked = fault != "no ranges" and re.fullmatch(_RANGE, self.headers["Range"] or "")
        if asked:
            start, stop = int(asked[1]), min(int(asked[2]) + 1, stop)
        if fault == "other range":
            start, stop = start - 1, stop - 1
        with path.open("rb") as file:
            file.seek(start)
            data = file.read(stop - start)
        server.requests.append((name, len(data)))
        self.send_response(206 if asked else 200)
        if asked:
            self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{status.st_size}")
        if fault != "no version":
            self.send_header("ETag", f'"{status.st_ino}-{status.st_mtime_ns}"')
        self.send_header("Content-Length", len(data) - (fault == "short"))
        self.end_headers()
        self.close_connection = fault == "cut"
        with suppress(ConnectionError):
            self.wfile.write(data[:-1] if fault in ("short", "cut") else data)


@contextmanager
def serving(folder):
    """Its `requests` have each name and size. After `sound_replies` of them, it has the `fault`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.folder, server.requests, server.fault, server.sound_replies = folder, [], None, 0
        server.url, server.block_on_close = f"http://127.0.0.1:{server.server_port}", False
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
