"""GraphDefs made by hand, and the corpus's."""

import csv
import io
import tarfile
from functools import cache

import numpy as np
import pytest
from google.protobuf import text_format

import sdgraph
from sdgraph.frameworks.tensorflow.messages import pb
from support.paths import CORPUS

_STRING, _BFLOAT16 = 7, 14

VARIED = r"""
node { name: "y" op: "PartitionedCall" input: "x:0" input: "w" input: "^check" device: "/cpu:0"
  attr { key: "Tin" value { list { type: DT_FLOAT type: DT_FLOAT } } }
  attr { key: "Tout" value { list { type: DT_FLOAT } } }
  attr { key: "f" value { func { name: "scale" attr { key: "T" value { type: DT_FLOAT } } } } }
  attr { key: "_output_shapes" value { list { shape { dim { size: -1 name: "batch" } dim { size: 2 }
      } } } } }
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
  attr { key: "shape" value { shape { dim { size: -1 } dim { size: 2 } } } } }
node { name: "w" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
  attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 2 } }
    tensor_content: "\000\000\000@\000\000@@" } } } }
node { name: "short" op: "Const" attr { key: "dtype" value { type: DT_HALF } }
  attr { key: "value" value { tensor { dtype: DT_HALF tensor_shape { dim { size: 3 } } half_val:
      15360 } } } }
node { name: "check" op: "NoOp" input: "^short" }
node { name: "odd" op: "Custom" input: "x" experimental_debug_info { original_node_names: "was" }
  attr { key: "zero" value { i: 0 } } attr { key: "no" value { b: false } } attr { key: "unset"
      value {} }
  attr { key: "minus" value { f: -0.0 } } attr { key: "raw" value { s: "\377" } }
  attr { key: "empty" value { list {} } } attr { key: "kind" value { type: DT_QINT8_REF } }
  attr { key: "any" value { shape { unknown_rank: true } } }
  attr { key: "mixed" value { list { s: "a" i: 1 } } }
  attr { key: "tables" value { list { tensor { dtype: DT_INT32 tensor_shape { dim { size: 2 } }
      int_val: 1 int_val: 2 } } } }
  attr { key: "words" value { tensor { dtype: DT_STRING string_val: "\345\220\215" } } }
  attr { key: "handle" value { tensor { dtype: DT_RESOURCE resource_handle_val { name: "v" } } } } }
node { name: "third" op: "Identity" input: "odd:2" attr { key: "T" value { type: DT_INT32 } } }
library {
  function {
    signature { name: "scale" input_arg { name: "a" type_attr: "T" } input_arg { name: "b" type:
      DT_FLOAT }
      output_arg { name: "result" type_attr: "T" } attr { name: "T" type: "type" } }
    node_def { name: "top" op: "TopKV2" input: "a" input: "k:output:0" attr { key: "T" value {
      placeholder: "T" } } }
    node_def { name: "k" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
      attr { key: "value" value { tensor { dtype: DT_INT32 tensor_shape {} int_val: 2 } } } }
    node_def { name: "mul" op: "Mul" input: "top:values:0" input: "b" attr { key: "T" value {
      placeholder: "T" } } }
    ret { key: "result" value: "mul:z:0" } }
  function {
    signature { name: "private" output_arg { name: "out" type: DT_INT32 } }
    node_def { name: "p" op: "Custom" }
    ret { key: "out" value: "p:second:3" } control_ret { key: "p" value: "p" } }
  gradient { function_name: "scale" gradient_func: "private" } }
versions { producer: 1000 min_consumer: 12 }
"""


def parsed(text):
    return text_format.Parse(text, pb.GraphDef())


def canonical(data):
    return pb.GraphDef.FromString(data).SerializeToString(deterministic=True)


def const(name, dtype, dims, fields):
    shape = "".join(f"dim {{ size: {size} }} " for size in dims)
    return (
        f'node {{ name: "{name}" op: "Const" attr {{ key: "dtype" value {{ type: {dtype} }} }} '
        f'attr {{ key: "value" value {{ tensor {{ dtype: {dtype} '
        f"tensor_shape {{ {shape} }} {fields} }} }} }} }}\n"
    )


def stored_and_back(data, folder, name="m.pb"):
    (folder / name).write_bytes(data)
    sdgraph.convert(folder / name, folder / "stored.fb")
    back = sdgraph.convert(folder / "stored.fb", folder / "back.pb")[0].read_bytes()
    # Replacing a file syncs it, which is slow.
    for each in (name, "stored.fb", "back.pb"):
        (folder / each).unlink()
    return back


@cache
def cases():
    """Each one's row of the index, with its files' bytes."""
    if not (CORPUS / "tensorflow").is_dir():
        pytest.skip("no corpus of real files; set SDGRAPH_CORPUS to its folder")
    with (CORPUS / "tensorflow/index.tsv").open() as index:
        found = {row["case"]: row for row in csv.DictReader(index, delimiter="\t")}
    with tarfile.open(CORPUS / "tensorflow/cases.tar.gz") as archive:
        for member in archive:
            *folders, name = member.name.split("/")
            if member.isfile() and folders and folders[-1] in found:
                found[folders[-1]][name] = archive.extractfile(member).read()
    return list(found.values())


def feeds_and_results(data):
    with np.load(io.BytesIO(data)) as arrays:
        return [
            {key.partition("/")[2]: arrays[key] for key in arrays if key.startswith(side)}
            for side in ("in/", "out/")
        ]


def is_close(found, expected):
    if found.shape != expected.shape:
        return False
    if expected.dtype.kind in "fc":
        return np.allclose(found, expected, rtol=1e-3, atol=1e-4, equal_nan=True)
    if expected.dtype.kind in "US":
        return np.array_equal(found.astype("S"), expected.astype("S"))
    return np.array_equal(found, expected)


def with_variables_fed(data):
    """Each frozen variable becomes a placeholder. Gives the graph's bytes, and the values to feed."""
    graph = pb.GraphDef.FromString(data)
    names = {node.name for node in graph.node}
    fed = []
    for node in graph.node:
        tensor = node.attr["value"].tensor if node.op == "Const" else None
        if tensor and f"{node.name}/read" in names and tensor.dtype not in (_STRING, _BFLOAT16):
            node.op = "Placeholder"
            node.attr["shape"].shape.CopyFrom(tensor.tensor_shape)
            del node.attr["value"]
            fed.append(f"{node.name}:0")
    # Before this version, a placeholder could not be a scalar.
    if not any(node.op == "Placeholder" and f"{node.name}:0" not in fed for node in graph.node):
        graph.versions.producer = 22
    return graph.SerializeToString(), fed
