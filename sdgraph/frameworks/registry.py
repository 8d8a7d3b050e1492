"""The frameworks that sdgraph knows: its own, and those that other packages add."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Generic, TypeVar

from sdgraph.core.errors import warn
from sdgraph.frameworks import (
    gguf,
    mxnet,
    nnvm,
    npz,
    onnx,
    safetensors,
    samediff,
    smaug,
    tensorflow,
    tflite,
    torch,
)
from sdgraph.frameworks.dialect import Dialect
from sdgraph.frameworks.format import Format
from sdgraph.frameworks.framework import Framework

if TYPE_CHECKING:
    from sdgraph.ops.definition import OpDef
    from sdgraph.storage.byte_source import ByteSource

Entry = TypeVar("Entry", Format, Dialect)
ENTRY_POINTS = "sdgraph.frameworks"

# In the order in which their formats are tried on a file: those with the surest signs come first.
FRAMEWORKS = (
    tflite.FRAMEWORK,
    gguf.FRAMEWORK,
    samediff.FRAMEWORK,
    torch.FRAMEWORK,
    safetensors.FRAMEWORK,
    npz.FRAMEWORK,
    onnx.FRAMEWORK,
    tensorflow.FRAMEWORK,
    mxnet.FRAMEWORK,
    nnvm.FRAMEWORK,
    smaug.FRAMEWORK,
)


@cache
def _plugins() -> list[Framework]:
    """Load the frameworks of other installed packages. A broken one is left out, with a warning."""
    from importlib.metadata import entry_points

    found = []
    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        try:
            framework = entry.load()
        except Exception as error:
            warn(f"the framework {entry.name!r} was left out: {entry.value} fails with {error!r}")
            continue
        if isinstance(framework, Framework):
            found.append(framework)
        else:
            warn(f"the framework {entry.name!r} was left out: {entry.value} is no Framework")
    return found


class _Table(Mapping[str, Entry], Generic[Entry]):
    """Formats or dialects by name, with sdgraph's own first.

    Searching the installed packages takes longer than opening a model. So it is done only when a name
    is not one of `own`, or an iteration goes past them.
    """

    def __init__(self, entries_of: Callable[[Framework], Sequence[Entry]]) -> None:
        self._entries_of: Callable[[Framework], Sequence[Entry]] = entries_of
        self.own: dict[str, Entry] = {e.name: e for each in FRAMEWORKS for e in entries_of(each)}

    def added(self) -> dict[str, Entry]:
        """Return the entries of other packages."""
        added: dict[str, Entry] = {}
        for entry in (e for each in _plugins() for e in self._entries_of(each)):
            if entry.name in self.own or added.setdefault(entry.name, entry) is not entry:
                warn(f"{type(entry).__module__} was left out: the name {entry.name!r} is taken")
        return added

    def __getitem__(self, name: str) -> Entry:
        return self.own[name] if name in self.own else self.added()[name]

    def __iter__(self) -> Iterator[str]:
        yield from self.own
        yield from self.added()

    def __len__(self) -> int:
        return len(self.own) + len(self.added())


FORMATS: _Table[Format] = _Table(lambda framework: framework.formats)
DIALECTS: _Table[Dialect] = _Table(lambda framework: framework.dialects)
UNKNOWN_DIALECT = Dialect()


def dialect_named(name: str | None) -> Dialect:
    """Return the dialect of this name, or UNKNOWN_DIALECT."""
    return DIALECTS.get(name, UNKNOWN_DIALECT) if name else UNKNOWN_DIALECT


def read_op_list(file: ByteSource) -> Mapping[str, OpDef]:
    """Read definitions from an OpList, the file in which those of any dialect are exchanged."""
    from sdgraph.frameworks.tensorflow import op_list

    return op_list.read_op_list(file)


def op_list_bytes(ops: Sequence[OpDef], as_text: bool) -> bytes:
    """Encode definitions as an OpList."""
    from sdgraph.encodings.protobuf.messages import to_text
    from sdgraph.frameworks.tensorflow import op_list

    listed = op_list.op_list_of(ops)
    return to_text(listed, utf8=False) if as_text else listed.SerializeToString(deterministic=True)
