import gc
import weakref

from sdgraph.core.graph import content_of


def require_freed_on_closing(graph):
    """Closes it. Its nodes, which hold the file, must go without a garbage collection."""
    nodes = weakref.ref(content_of(graph).nodes)
    gc.disable()
    try:
        graph.close()
        assert nodes() is None
    finally:
        gc.enable()
