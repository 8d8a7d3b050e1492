"""Moving and dropping the values of a checkpoint, in the nesting that structure.py describes."""

from collections.abc import Mapping

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.frameworks.torch.structure import (
    MAPPINGS,
    Tree,
    as_residue,
    damaged,
    joined,
    step_of,
    tree_of,
)

_GONE = object()


def restructured(content: Content, names: Mapping[str, str | None]) -> bytes | None:
    """Return the residue of a checkpoint whose values get new names, or None to be dropped.

    A renamed value goes into the deepest dict whose path starts its new name. A container that loses
    all its values goes too.
    """
    moved: list[tuple[str, Tree]] = []
    dicts: dict[str, Tree] = {}

    def take_out(tree: Tree, path: str, depth: int) -> Tree:
        limits.enforce("the nesting of a pickle", depth, limits.MAX_PICKLE_NESTING)
        kind = tree["kind"] if isinstance(tree, dict) else None
        if kind in MAPPINGS and tree["pairs"]:
            dicts[path] = tree
            for index, pair in enumerate(tree["pairs"]):
                pair[1] = take_out(pair[1], joined(path, step_of(pair[0], index)), depth + 1)
        elif kind in ("list", "tuple") and any(isinstance(item, dict) for item in tree["items"]):
            items = enumerate(tree["items"])
            tree["items"] = [take_out(item, joined(path, n), depth + 1) for n, item in items]
        elif (name := tree["name"] if kind == "tensor" else path) in names:
            if (new := names[name]) is not None:
                moved.append((new, tree | {"name": new} if kind == "tensor" else tree))
            return _GONE
        return tree

    try:
        root = take_out(tree_of(content), "", 0)
        for name, value in moved:
            path = name
            while path and (path := path.rpartition(".")[0]) not in dicts:
                pass
            if path not in dicts:
                root = dicts[path] = _as_dict(_pruned(root))
            dicts[path]["pairs"].append([name.removeprefix(f"{path}.") if path else name, value])
        root = _pruned(root)
    except (KeyError, TypeError, ValueError):
        raise damaged() from None
    return None if root is _GONE else as_residue(root)


def _as_dict(root: Tree) -> Tree:
    """Return a dict in which the items of a list keep their names."""
    items = enumerate(root.get("items", ()) if isinstance(root, dict) else ())
    return {"kind": "dict", "pairs": [[n, item] for n, item in items if item is not None]}


def _pruned(tree: Tree) -> Tree:
    """Return the tree without what is gone. In a list, None keeps the others in their places."""
    if isinstance(tree, dict) and tree.get("pairs"):
        pairs = ([key, _pruned(value)] for key, value in tree["pairs"])
        kept = [pair for pair in pairs if pair[1] is not _GONE]
        return tree | {"pairs": kept} if kept else _GONE
    if isinstance(tree, dict) and tree["kind"] in ("list", "tuple") and tree["items"]:
        items = list(map(_pruned, tree["items"]))
        if all(item is _GONE for item in items):
            return _GONE
        return tree | {"items": [None if item is _GONE else item for item in items]}
    return tree
