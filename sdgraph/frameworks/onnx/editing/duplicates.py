"""Finding tensors with the same elements, while reading little of them."""

from collections.abc import Hashable
from hashlib import blake2b

from sdgraph.core.encoding import encoding_of
from sdgraph.core.tensors import Tensor
from sdgraph.translation.refs import DerivedTensor

_HEAD_BYTES = 256


class TensorIndex:
    """Remembers tensors by name. One is read to its end only if another starts with the same bytes."""

    def __init__(self) -> None:
        # By a key: the first tensor that has it, or None once that has moved on to a longer key.
        self._first: dict[Hashable, tuple[str, Tensor] | None] = {}

    def first_name(self, name: str, tensor: Tensor) -> str:
        """Return the name of an equal tensor that was given earlier, or else this one's."""
        if isinstance(tensor, DerivedTensor) or tensor.element.is_text:
            return name
        if (layout := encoding_of(tensor)) and layout.name:
            return name
        key = _key_at(tensor, 0)
        for depth in range(1, 3):
            if key not in self._first:
                break
            if other := self._first[key]:
                if other[1].identity == tensor.identity:
                    return other[0]
                self._first[key] = None
                self._first[_key_at(other[1], depth)] = other
            key = _key_at(tensor, depth)
        found = self._first.setdefault(key, (name, tensor))
        return found[0] if found else name


def _key_at(tensor: Tensor, depth: int) -> Hashable:
    """Return the tensor's type at depth 0, with its first bytes at 1, and with its digest at 2."""
    digest = blake2b(digest_size=32)
    for chunk in tensor.chunks() if depth else ():
        digest.update(chunk[:_HEAD_BYTES] if depth == 1 else chunk)
        if depth == 1:
            tensor.release()
            break
    return tensor.element, tensor.shape, depth, digest.digest()
