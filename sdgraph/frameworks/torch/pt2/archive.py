"""Finding a program and its weights in an archive, in each layout that torch has written."""

import re
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from sdgraph.core import limits
from sdgraph.core.errors import FormatError, UnsupportedError, naming, some_of
from sdgraph.core.shapes import checked_shape
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.json_text import parse_json
from sdgraph.encodings.pickle_reader import read_pickle
from sdgraph.encodings.zip import list_members, locate_member
from sdgraph.frameworks.torch.aten.residue import Json, well_formed
from sdgraph.frameworks.torch.containers import member_content, open_container
from sdgraph.frameworks.torch.pt2.codec import STRIDED, checked, element_of_code
from sdgraph.frameworks.torch.storages import ArchivedStorage, View
from sdgraph.frameworks.torch.walking import Walk
from sdgraph.storage.byte_source import ByteSource, Part

# torch up to 2.7 has no folders, 2.8 has checkpoints in them, and later ones have raw storages.
FLAT, PICKLED, RAW = "flat", "pickled", "raw"
TABLES = ("weights", "constants")
_FLAT_PROGRAM = "serialized_exported_program.json"
_COMPILED = "data/aotinductor/"


class Paths(NamedTuple):
    """Where an archive has its parts. `tables` are for the state dict and the constants."""

    program: str
    tables: tuple[str, ...]
    samples: str


def paths_of(layout: str, model: str) -> Paths:
    if layout == FLAT:
        tables = "serialized_state_dict.pt", "serialized_constants.pt"
        return Paths(_FLAT_PROGRAM, tables, "serialized_example_inputs.pt")
    endings = [f"_{table}_config.json" if layout == RAW else ".pt" for table in TABLES]
    return Paths(
        f"models/{model}.json",
        tuple(f"data/{table}/{model}{end}" for table, end in zip(TABLES, endings, strict=True)),
        f"data/sample_inputs/{model}.pt",
    )


class Weight(NamedTuple):
    """A tensor of the state dict or of the constants, under its name there."""

    table: str
    name: str
    tensor: Tensor
    storage: Hashable
    is_parameter: bool
    requires_grad: bool
    device: Json = None


class Archive:
    """An opened archive. Members go by their paths inside its folder."""

    def __init__(self, file: ByteSource) -> None:
        self._file = file
        listed = [info for info in list_members(file) if not info.filename.endswith("/")]
        names = [info.filename for info in listed]
        marks = (re.fullmatch(r"(.*/|)archive_format", name) for name in names)
        self.folder = next((mark[1] for mark in marks if mark), "")
        self._members = {info.filename.removeprefix(self.folder): info for info in listed}
        if len(self._members) < len(listed):
            raise FormatError("is a ZIP archive with two members of one name")
        self.compiled = [name for name in self._members if name.startswith(_COMPILED)]
        self._used = set(self.compiled)
        self.layout, self.model = self._layout()
        self._paths = paths_of(self.layout, self.model)
        self._storages: dict[str, ArchivedStorage] = {}

    def _layout(self) -> tuple[str, str]:
        if _FLAT_PROGRAM in self._members:
            return FLAT, "model"
        models = [m[1] for name in self._members if (m := re.fullmatch(r"models/(.+)\.json", name))]
        if len(models) > 1:
            raise UnsupportedError(f"holds the programs {some_of(models)}; save each by itself")
        if not models and self.compiled:
            raise UnsupportedError(
                "holds only AOTInductor's compiled code, which sdgraph never loads; save the "
                "program itself with torch.export.save"
            )
        if not models:
            raise FormatError("is an archive without a torch.export program")
        if (version := self._content("archive_version")) != b"0":
            raise UnsupportedError(f"has the archive version {version[:20]!r}; sdgraph reads 0")
        is_raw = paths_of(RAW, models[0]).tables[0] in self._members
        return RAW if is_raw else PICKLED, models[0]

    def _content(self, name: str) -> bytes:
        if name not in self._members:
            raise FormatError(f"lacks its member {name!r}")
        return member_content(self._file, self._members[name])

    def _json(self, name: str) -> Json:
        self._used.add(name)
        data = self._content(name)
        with naming(f"member {name!r}"):
            return parse_json(data)

    def program(self) -> Json:
        return self._json(self._paths.program)

    def weights(self) -> Iterator[Weight]:
        order = self._content("byteorder") if "byteorder" in self._members else b"little"
        if order not in (b"little", b"big"):
            raise FormatError(f"its byte order is {order[:20]!r}")
        for table, path in zip(TABLES, self._paths.tables, strict=True):
            if self.layout != RAW:
                with naming(f"member {path!r}"):
                    yield from self._pickled(table, path)
                continue
            with well_formed(f"its member {path!r}"):
                for name, entry in self._json(path)["config"].items():
                    with naming(f"tensor {name!r}"):
                        weight = self._raw(table, name, entry, order == b"big")
                    yield weight

    def _raw(self, table: str, name: str, entry: Json, is_big_endian: bool) -> Weight:
        meta, path = entry["tensor_meta"], f"data/{table}/{entry['path_name']}"
        if entry["use_pickle"] or meta["layout"] != STRIDED:
            raise UnsupportedError("is an object or a kind of tensor that sdgraph does not read")
        if path not in self._members:
            raise FormatError(f"the archive lacks its member {path!r}")
        if path not in self._storages:
            self._storages[path] = ArchivedStorage(self._file, self._members[path], is_big_endian)
        self._used.add(path)
        sizes, strides, (offset,) = (
            tuple(checked(number["as_int"], int) for number in numbers)
            for numbers in (meta["sizes"], meta["strides"], [meta["storage_offset"]])
        )
        element = element_of_code(meta["dtype"])
        view = View(self._storages[path], element, offset, checked_shape(sizes), strides)
        flags = bool(entry["is_param"]), bool(meta["requires_grad"])
        return Weight(table, name, view, path, *flags, meta["device"])

    def _pickled(self, table: str, path: str) -> Iterator[Weight]:
        if path not in self._members:
            raise FormatError("is missing")
        self._used.add(path)
        member = locate_member(self._file, self._members[path])
        if not member.size:
            return
        inner: ByteSource = Part(self._file, member.offset, member.offset + member.size)
        if member.is_deflated:
            limits.enforce_expansion(member.stored_size, member.size)
            inner = self._file.in_memory(b"".join(member.chunks()))
        pickle, storages, _ = open_container(inner)
        walk = Walk(read_pickle(pickle) if isinstance(pickle, bytes) else pickle, storages)
        with well_formed("its state dict"):
            for name, leaf in walk.tree["pairs"]:
                is_tensor = isinstance(leaf, dict) and leaf["kind"] == "tensor"
                if not is_tensor or "extras" in leaf or leaf["name"] in walk.declared:
                    raise UnsupportedError(
                        f"{name!r} is an object or a kind of tensor that sdgraph does not read"
                    )
                tensor = walk.tensors[leaf["name"]]
                storage = tensor.storage if isinstance(tensor, View) else tensor.identity
                flags = bool(leaf.get("is_parameter")), bool(leaf.get("requires_grad"))
                yield Weight(table, checked(name, str), tensor, storage, *flags)

    def other_members(self) -> dict[str, bytes]:
        """Return the members that are neither program nor weights, such as the sample inputs."""
        names = [name for name in self._members if name not in self._used]
        sizes = [(self._members[n].compress_size, self._members[n].file_size) for n in names]
        limits.enforce_expansion(self._file.size, sum(size for _, size in sizes))
        return {name: self._content(name) for name in names}
