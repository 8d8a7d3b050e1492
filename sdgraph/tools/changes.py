"""The changes that `convert` makes to a model on its way."""

import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import NamedTuple

from sdgraph.core.content import Content
from sdgraph.core.elements import Element
from sdgraph.core.errors import Error, counted, warn
from sdgraph.core.node import Names
from sdgraph.core.patterns import checked_patterns, checked_rules
from sdgraph.frameworks.format import Format
from sdgraph.tools.casting import checked_dtype, with_dtype
from sdgraph.tools.renaming import renamed, selected
from sdgraph.tools.simplifying import simplified

_SIZE = re.compile(r"\s*([0-9]{1,18}(?:\.[0-9]{1,9})?)\s*(?:([kmgt])(i?))?b?\s*", re.I | re.A)


class Changes(NamedTuple):
    """The checked options of a conversion that change the model."""

    cast: Element | None
    rename: Mapping[str, str]
    only: Names
    drop: Names
    simplify: bool
    shard_bytes: int | None

    @property
    def are_any(self) -> bool:
        return any(self)


def checked_changes(
    cast: object = None,
    rename: Mapping[str, str] | None = None,
    only: str | Iterable[str] | None = None,
    drop: str | Iterable[str] | None = None,
    simplify: bool = False,
    shard_size: int | str | None = None,
) -> Changes:
    """Return a caller's options in their checked form, or raise Error."""
    if simplify not in (True, False, None):
        raise Error(f"simplify must be True or False, not {simplify!r}")
    return Changes(
        None if cast is None else checked_dtype(cast),
        {} if rename is None else checked_rules(rename),
        () if only is None else checked_patterns("only", only),
        () if drop is None else checked_patterns("drop", drop),
        bool(simplify),
        None if shard_size is None else byte_count(shard_size),
    )


def byte_count(size: int | str) -> int:
    """Return the bytes of a size such as 2GB, which is 2 * 10^9, or 512MiB. Raise Error for others."""
    match = _SIZE.fullmatch(str(size))
    unit = (1024 if match[3] else 1000) ** " kmgt".index((match[2] or " ").lower()) if match else 0
    if not match or (count := int(Fraction(match[1]) * unit)) < 1:
        raise Error(f"{size!r} is not a size such as 2GB, 500MB or 1GiB")
    return count


def with_new_names(content: Content, changes: Changes) -> Content:
    """Choose the tensors, and then rename the values."""
    if changes.only or changes.drop:
        content = selected(content, changes.only, changes.drop)
    return renamed(content, changes.rename) if changes.rename else content


def with_new_numbers(content: Content, changes: Changes, computes: bool = True) -> Content:
    """Simplify the graph, and then cast it. Without `computes`, only its weights are cast."""
    if changes.simplify:
        content = simplified(content)
    return with_dtype(content, changes.cast, None, computes) if changes.cast else content


def cast_for(chosen: Format, weights: Content, element: Element) -> Content:
    """Cast weights alone, but for those that the format's runtimes need in float32."""
    if not chosen.needs_float32_vectors or element.bits == 32:
        return with_dtype(weights, element, None)
    tensors = weights.tensors.items()
    vectors = {name for name, t in tensors if len(t.shape) < 2 and t.element.name == "float32"}
    if vectors:
        kept = counted(len(vectors), "vector")
        warn(f"{kept}, such as {min(vectors)!r}, stayed float32, as {chosen.name}'s runtimes need")
    return with_dtype(weights, element, weights.tensors.keys() - vectors)
