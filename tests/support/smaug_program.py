"""Running SMAUG's own program, which the environment variable SDGRAPH_SMAUG names."""

import os
import subprocess
import tempfile
from pathlib import Path

from google.protobuf import text_format

from support.smaug_files import Aborted, array_of, pb

PROGRAM = os.environ.get("SDGRAPH_SMAUG")
# glibc then fills fresh memory with float16's NaN, so that reading it shows.
_ENVIRONMENT = {"MALLOC_PERTURB_": str(0x81)}


def run(topology, params, patience=120):
    """The outputs by name, of a GraphProto and a TensorDataArray.

    The program gives only its last node's result, so it is run once for each node that nothing reads.
    """
    read = {parent for node in topology.nodes for parent in node.parents}
    results = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "params.pb").write_bytes(params.SerializeToString())
        for sink in (node for node in topology.nodes if node.name not in read):
            (folder / "topo.pbtxt").write_text(text_format.MessageToString(_up_to(topology, sink)))
            results[sink.output_tensors[0].name] = _last_output(folder, patience)
    return results


def _up_to(topology, sink):
    nodes = {node.name: node for node in topology.nodes}
    needed, pending = set(), [sink.name]
    while pending:
        if (name := pending.pop()) not in needed:
            needed.add(name)
            pending += nodes[name].parents
    kept = [node for node in topology.nodes if node.name in needed]
    return pb.GraphProto(nodes=kept, backend=topology.backend, mem_policy=topology.mem_policy)


def _last_output(folder, patience):
    try:
        done = subprocess.run(
            [PROGRAM, "topo.pbtxt", "params.pb", "--print-last-output=proto"],
            cwd=folder,
            env=os.environ | _ENVIRONMENT,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            timeout=patience,
        )
    except subprocess.TimeoutExpired:
        raise Aborted("it does not finish") from None
    if done.returncode:
        raise Aborted(
            f"status {done.returncode}: {done.stderr.decode(errors='replace')[-120:].strip()}"
        )
    output = pb.TensorProto.FromString((folder / "output.pb").read_bytes())
    return array_of(output, output.data)
