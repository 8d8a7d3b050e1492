"""Two worker processes read one model, and share its pages. Usage: workers.py MODEL. Linux only."""

import multiprocessing
import pickle
import re
import sys
from pathlib import Path

import sdgraph


def read_all(graph: sdgraph.Graph) -> str:
    for array in graph.tensors.values():
        array.sum()
    sizes = dict(re.findall(r"(Rss\w+):\s+(\d+)", Path("/proc/self/status").read_text()))
    shared, private = (int(sizes[key]) >> 10 for key in ("RssFile", "RssAnon"))
    return f"{shared:,} MiB of shared file pages, {private:,} MiB of its own"


if __name__ == "__main__":
    model = sdgraph.open(sys.argv[1])
    print(f"Each worker is sent {len(pickle.dumps(model)):,} bytes.")
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        for report in pool.map(read_all, [model, model], chunksize=1):
            print(f"A worker holds {report}.")
