"""Showing a graph in Netron."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from sdgraph.core.errors import Error, naming
from sdgraph.core.graph import Graph, content_of, origin_of, require_graph


@contextmanager
def view(graph: Graph, *, port: int = 0) -> Iterator[str]:
    """Serve the graph on loopback for the length of a `with` block, and yield the page's URL.

    It reads no weights. Port 0 chooses a free port.
    """
    from threading import Thread

    from sdgraph.tools.drawing.netron import netron_json
    from sdgraph.tools.drawing.picture import Picture
    from sdgraph.tools.drawing.server import Server

    origin, netron = origin_of(require_graph(graph)), find_spec("netron")
    if not (netron and netron.origin):
        raise Error("viewing needs Netron: install sdgraph-toolkit[view], or `pip install netron`")
    with naming(origin.path if origin else "the graph"):
        if origin:
            origin.require_intact()
        model = netron_json(Picture(content_of(graph)))
    title = os.path.basename(origin.path) if origin else graph.name
    try:
        server = Server(Path(netron.origin).parent, title or "graph", model, port)
    except (OSError, OverflowError, TypeError) as error:
        raise Error(f"cannot serve on port {port!r}: {error}") from None
    with server:
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{server.root}"
        finally:
            server.shutdown()
