"""A content that is read in full only when something is asked for that its index cannot tell."""

from collections.abc import Callable, ItemsView, Iterator, Mapping, ValuesView
from typing import Unpack

from sdgraph.core.content import FIELD_NAMES, Content, Fields
from sdgraph.core.errors import naming
from sdgraph.core.problems import Report
from sdgraph.core.tensors import Tensor

# A model with no more nodes and tensors than this is read in full about as fast.
FEWEST_ITEMS = 200


def may_wait(items: int, report: Report) -> bool:
    """Return whether to put off reading so many items. `check` must meet every fault at once."""
    return items > FEWEST_ITEMS and not report.lists_all


class LateRead:
    """Calls a reader once, on first use. Its errors name the file, since they come after opening it."""

    def __init__(self, path: str, read: Callable[[], Content]) -> None:
        self._path, self._read = path, read
        self.content: Content | None = None

    def __call__(self) -> Content:
        if self.content is None:
            with naming(self._path):
                self.content = self._read()
        return self.content


class LateContent(Content):
    """A content with the fields that are `known`. It takes the others from `rest` on first use."""

    # No format that is read in this way has quantised types.
    may_quantize = False

    def __init__(self, rest: Callable[[], Content], **known: Unpack[Fields]) -> None:
        self._rest = rest
        vars(self).update(known)

    def verify(self) -> None:
        """Do nothing, and so read nothing: such a file has no checksum of its structure."""

    def __getattr__(self, name: str) -> object:
        if name not in FIELD_NAMES:
            raise AttributeError(name)
        setattr(self, name, value := getattr(self._rest(), name))
        return value


class LateTensors(Mapping[str, Tensor]):
    """The tensors of `whole`. Until that is read, `find` may give one by itself, or else None."""

    def __init__(self, whole: LateRead, find: Callable[[str], Tensor | None]) -> None:
        self._whole, self._find = whole, find

    def _found(self, name: object) -> Tensor | None:
        return self._find(name) if self._whole.content is None and isinstance(name, str) else None

    def __getitem__(self, name: str) -> Tensor:
        return self._found(name) or self._whole().tensors[name]

    def __contains__(self, name: object) -> bool:
        return self._found(name) is not None or name in self._whole().tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self._whole().tensors)

    def __len__(self) -> int:
        return len(self._whole().tensors)

    def items(self) -> ItemsView[str, Tensor]:
        return self._whole().tensors.items()

    def values(self) -> ValuesView[Tensor]:
        return self._whole().tensors.values()
