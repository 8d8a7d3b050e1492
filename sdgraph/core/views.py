"""The read-only mappings that a Graph shows."""

from collections.abc import Iterator, Mapping
from itertools import chain

from sdgraph.core.content import Content
from sdgraph.core.errors import Error, UnknownName, name_error
from sdgraph.core.payload import Array
from sdgraph.core.tensors import public_array
from sdgraph.core.value import Value


class TensorView(Mapping[str, Array]):
    """`graph.tensors`: the arrays by name."""

    __slots__ = ("_path", "_tensors", "_verify_graph")

    def __init__(self, content: Content, path: str | None) -> None:
        self._tensors = content.tensors
        self._verify_graph = content.verify
        self._path = path

    def __getitem__(self, name: str) -> Array:
        try:
            return public_array(self._tensors[name], self._verify_graph)
        except KeyError:
            raise UnknownName(f"no tensor is named {name!r}", name, self._tensors) from None
        except Error as error:
            if not self._path or not str(error).startswith(self._path):
                name_error(error, f"tensor {name!r}")
            raise name_error(error, self._path) if self._path else error from None

    def __contains__(self, name: object) -> bool:
        return name in self._tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def __reduce__(self) -> tuple[object, ...]:
        self._verify_graph()
        return TensorView, (Content(tensors=dict(self._tensors)), self._path)

    def __repr__(self) -> str:
        return f"<{len(self):,} tensors>"


class ValueView(Mapping[str, Value]):
    """`graph.values`: the type of every tensor, and of every value whose type the model states."""

    __slots__ = ("_content",)

    def __init__(self, content: Content) -> None:
        self._content = content

    def __getitem__(self, name: str) -> Value:
        if name not in self:
            raise UnknownName(f"no value named {name!r} has a known type")
        return self._content.type_of(name)

    def __contains__(self, name: object) -> bool:
        return name in self._content.tensors or name in self._content.declared

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(chain(self._content.declared, self._content.tensors)))

    def __len__(self) -> int:
        return len(self._content.declared.keys() | self._content.tensors.keys())

    def __repr__(self) -> str:
        return f"<{len(self):,} values>"
