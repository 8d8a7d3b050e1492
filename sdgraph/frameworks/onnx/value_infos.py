"""The types that a graph declares for its inputs, outputs and other values."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from sdgraph.core.content import Content
from sdgraph.core.errors import Error, name_error, naming
from sdgraph.core.residue import residue_for
from sdgraph.core.value import UNKNOWN, Value, element_in
from sdgraph.encodings.protobuf.messages import Message, parse
from sdgraph.frameworks.onnx.dtypes import BY_CODE, data_type_for
from sdgraph.frameworks.onnx.messages import ONNX, pb, put_text, take_text


def _value_of(info: Message) -> Value:
    """Return the type that a ValueInfoProto declares.

    It is unknown for a sequence, a map or an optional, whose type stays in the residue.
    """
    field = info.type.WhichOneof("value")
    if field not in ("tensor_type", "sparse_tensor_type"):
        return UNKNOWN
    kind = getattr(info.type, field)
    element = BY_CODE[kind.elem_type].element if kind.elem_type in BY_CODE else None
    return Value(element, map(_dim_of, kind.shape.dim) if kind.HasField("shape") else None)


def _dim_of(dim: Message) -> int | str | None:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    return dim.dim_param or None if isinstance(dim.dim_param, str) else None


@lru_cache(1024)
def _plain_info(value: Value) -> bytes:
    """Serialise a type as a ValueInfoProto without a name."""
    info = pb.ValueInfoProto()
    if element := element_in(value):
        info.type.tensor_type.elem_type = data_type_for(element).code
    if value.shape is not None:
        shape = info.type.tensor_type.shape
        shape.SetInParent()
        for dim in value.shape:
            shape.dim.add(**{"dim_value" if isinstance(dim, int) else "dim_param": dim})
    data: bytes = info.SerializeToString()
    return data


class InfoReader:
    """Collects a graph's declarations. The first one for a name gives its type."""

    def __init__(self) -> None:
        self.declared: dict[str, Value] = {}
        self._seen: list[tuple[str, str, bytes]] = []
        self._unusual: set[str] = set()
        self._parsed: dict[bytes, tuple[Value, bytes]] = {}

    def take(self, holder: Message, field: str) -> list[str]:
        """Move a list of ValueInfoProtos out of a message, and return their names."""
        names = []
        for info in getattr(holder, field):
            name = take_text(info, "name")
            rest = info.SerializeToString()
            if rest not in self._parsed:
                with naming(f"value {name!r}"):
                    value = _value_of(info)
                self._parsed[rest] = value, _plain_info(value)
            value, plain = self._parsed[rest]
            if self.declared.setdefault(name, value) != value or plain != rest:
                self._unusual.add(name)
            self._seen.append((name, field, rest))
            names.append(name)
        holder.ClearField(field)
        return names

    def residues(self) -> dict[str, Message]:
        """Return a ValueResidue for each name whose declarations its type cannot reproduce."""
        residues = {name: pb.ValueResidue() for name in self.declared if name in self._unusual}
        for name, field, rest in self._seen if residues else ():
            if name in residues:
                residues[name].infos.add(field=field).rest.MergeFromString(rest)
        return residues


def write_infos(holder: Message, field: str, names: Iterable[str], content: Content) -> None:
    """Add a ValueInfoProto for each name to one of the message's lists."""
    infos, times_written = getattr(holder, field), dict[str, int]()
    for name in names:
        info = infos.add()
        value = content.declared[name] if name in content.declared else content.type_of(name)
        residue = residue_for(ONNX, content.value_residues.get(name))
        kept = parse(pb.ValueResidue, residue).infos if residue else []
        if kept:
            turn = times_written[name] = times_written.get(name, -1) + 1
            matching = [entry for entry in kept if entry.field == field][turn:]
            info.CopyFrom((matching or kept)[0].rest)
        if not kept or _value_of(kept[0].rest) != value:
            info.ClearField("type")
            try:
                info.MergeFromString(_plain_info(value))
            except Error as error:
                raise name_error(error, f"value {name!r}") from None
        put_text(info, "name", name)


def with_extras(names: Sequence[str], extras: Mapping[int, str]) -> list[str]:
    """Return the names, with each extra one inserted at its old position, or else at the end."""
    merged: list[str] = []
    taken = 0
    for position, name in sorted(extras.items()):
        more = names[taken : taken + max(0, position - len(merged))]
        taken += len(more)
        merged += [*more, name]
    return merged + list(names[taken:])
