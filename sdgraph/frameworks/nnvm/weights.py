"""Matching a .params file's arrays with a graph's variables, and back."""

from collections import Counter
from collections.abc import Sequence

from sdgraph.core.content import Content
from sdgraph.core.edited_content import edit_of
from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.core.names import UniqueNames
from sdgraph.core.node import NodeRecord
from sdgraph.core.tensors import Tensor
from sdgraph.frameworks.nnvm import params_mxnet, params_tvm
from sdgraph.frameworks.nnvm.cursor import Cursor, Stored
from sdgraph.frameworks.nnvm.dialect_spec import VARIABLE, DialectSpec
from sdgraph.frameworks.nnvm.recognise import MXNET_MAGIC, TVM_MAGIC
from sdgraph.frameworks.nnvm.residue import Json, Residue, encode_residue
from sdgraph.storage.byte_source import ByteSource
from sdgraph.storage.output import Output, OutputFile

_PREFIXES = ("arg:", "aux:")


class _StoredNames:
    """Gives the name under which a tensor is usually stored, such as `arg:weight`."""

    def __init__(
        self, records: Sequence[NodeRecord], spec: DialectSpec, has_prefixes: bool
    ) -> None:
        self._variables = {r.outputs[0]: r.name for r in records if r.op == VARIABLE and r.outputs}
        self._written = {
            name
            for record in records
            for index, name in enumerate(record.inputs)
            if index in spec.mutated_inputs(record.op)
        }
        self._has_prefixes = has_prefixes and bool(records)

    def bare(self, key: str) -> str:
        return self._variables.get(key, key)

    def usual(self, key: str) -> str:
        return _PREFIXES[key in self._written] * self._has_prefixes + self.bare(key)


def add_weights(content: Content, residue: Json, file: ByteSource, spec: DialectSpec) -> None:
    """Add a .params file's arrays to a graph. The variables that get one stop being inputs."""
    magic = file.read(0, 8)
    if magic not in (MXNET_MAGIC, TVM_MAGIC):
        raise FormatError("is not a .params file in MXNet's layout or in TVM's")
    cursor = Cursor(file)
    residue["params"], residue["reserved"] = (
        "mxnet" if magic == MXNET_MAGIC else "nnvm",
        cursor.take("QQ")[1],
    )
    arrays = (params_mxnet if magic == MXNET_MAGIC else params_tvm).read_arrays(cursor)
    cursor.require_end()
    if arrays and arrays[0].name is None:
        residue["unnamed"] = True

    records = list(content.nodes.records())
    names = _StoredNames(records, spec, magic == MXNET_MAGIC)
    # Variables of one name are given the same array.
    variables: dict[str, list[str]] = {}
    for key in content.inputs:
        variables.setdefault(names.bare(key), []).append(key)
    unique = UniqueNames(array.name or "" for array in arrays)
    for value in (*content.inputs, *(name for record in records for name in record.outputs)):
        unique.claim(value)
    tensors: dict[str, Tensor] = {}
    residues = {}
    for position, (name, tensor, extras) in enumerate(arrays):
        if tensor is None:
            residue.setdefault("nulls", []).append(
                {"position": position, "name": name or "", **extras}
            )
            continue
        stored = str(position) if name is None else name
        bare = (
            stored[4:]
            if records and stored.startswith(_PREFIXES) and stored not in variables
            else stored
        )
        is_repeat = bare not in variables
        keys = variables.pop(bare, None) or [unique.claim(bare)]
        if names.usual(keys[0]) != stored:
            is_renamed = is_repeat and keys[0] != bare
            extras = extras | (
                {"name": stored} if is_renamed else {"prefix": stored.removesuffix(bare)}
            )
        for key in keys:
            tensors[key], residues[key] = tensor, encode_residue(extras)
    content.tensors, content.value_residues = tensors, residues
    content.inputs = tuple(name for name in content.inputs if name not in tensors)


def write_weights(
    content: Content,
    records: Sequence[NodeRecord],
    spec: DialectSpec,
    file: OutputFile,
    output: Output,
) -> None:
    """Write the graph's tensors as a .params file, under the names that they were stored with."""
    residue = Residue(content.residue)
    is_mxnet_layout = residue.get("params", spec.dialect) == "mxnet" if records else spec.is_mxnet
    names = _StoredNames(records, spec, is_mxnet_layout)
    arrays: list[Stored] = []
    firsts: dict[str, Tensor] = {}
    renamed = edit_of(content).renamed
    for key, tensor in content.tensors.items():
        extras = Residue(content.value_residues.get(key))
        usual = (
            extras.get("prefix", "") + names.bare(key)
            if "prefix" in extras.entries
            else names.usual(key)
        )
        has_own_name = "name" in extras.entries and key not in renamed
        if has_own_name or usual not in firsts:
            firsts.setdefault(usual, tensor)
            name = extras.get("name", usual) if has_own_name else usual
            arrays.append(Stored(name, tensor, extras.entries))
        elif firsts[usual].identity != tensor.identity:
            raise UnsupportedError(
                f"two variables are named {names.bare(key)!r}, so they need one tensor"
            )
    shared = Counter(names.bare(key) for key in content.tensors)
    if clashes := [
        key for key in content.inputs if key not in content.tensors and shared[names.bare(key)]
    ]:
        raise UnsupportedError(
            f"input {clashes[0]!r} has the name of a weight, so it would become one"
        )
    for null in residue.get("nulls", list[Json](), dict):
        kept = Residue(encode_residue(null))
        arrays.insert(
            min(kept.get("position", 0), len(arrays)), Stored(kept.get("name", ""), None, null)
        )
    is_listed = all(array.name == str(n) or array.tensor is None for n, array in enumerate(arrays))
    if residue.get("unnamed", False) and is_listed:
        arrays = [array._replace(name=None) for array in arrays]
    output.expect(sum(tensor.nbytes for tensor in firsts.values() if not hasattr(tensor, "parts")))
    (params_mxnet if is_mxnet_layout else params_tvm).write_arrays(
        file, arrays, residue.get("reserved", 0)
    )
