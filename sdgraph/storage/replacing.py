"""Replacing a model that names its side files.

The new side files take names that no file has and no other save has claimed, the model is renamed last,
and the old side files are then removed. So at every instant the name leads to one whole model.
"""

import contextlib
import os
from collections.abc import Callable, Iterable
from functools import partial
from itertools import count

from sdgraph.core.errors import Error
from sdgraph.storage.location import LocalPath
from sdgraph.storage.output import Output

# Lists the side files of the model at a path, by the names that it gives them.
Lister = Callable[[str], Iterable[str]]


def _links_elsewhere(path: str) -> bool:
    """Whether the path is a link to a file in another folder."""
    return os.path.realpath(os.path.dirname(path)) != os.path.dirname(os.path.realpath(path))


def fresh_paths(output: Output, stem: str, endings: list[str]) -> list[str]:
    """Claim an unused path for each ending: `stem + ending`, or with a number between the two."""
    if _links_elsewhere(output.path):
        raise Error(
            "is a link into another folder, so its weights have no one place; write to another name"
        )
    for number in count(1):
        paths = [f"{stem}{f'.{number}' if number > 1 else ''}{ending}" for ending in endings]
        # The claim comes first, since another save gives up its own only after its renames.
        if output.claim(paths[0]) and not any(map(os.path.lexists, paths)):
            break
    return paths


def retire_side_files(output: Output, ending: str, named_by: Lister, owned_by: Lister) -> None:
    """Have the files that the old model owns removed once it is replaced.

    A file stays if another model in the folder names it. Those are the files with `ending`.
    """
    output.remove_afterwards(partial(_obsolete_paths, output.path, ending, named_by, owned_by))


def _obsolete_paths(model: str, ending: str, named_by: Lister, owned_by: Lister) -> list[str]:
    if not os.path.exists(model) or _links_elsewhere(model):
        return []
    real_model = os.path.realpath(model)
    retired = _side_file_paths(model, owned_by)
    retired.pop(real_model, None)
    if not retired:
        return []
    folder = os.path.dirname(model)
    for name in os.listdir(folder or "."):
        sibling = os.path.join(folder, name)
        if name.lower().endswith(ending) and os.path.realpath(sibling) != real_model:
            for target in (os.path.realpath(sibling), *_side_file_paths(sibling, named_by)):
                retired.pop(target, None)
    return list(retired.values())


def _side_file_paths(model: str, lister: Lister) -> dict[str, str]:
    """Map the real paths of a model's side files to their paths. A damaged model has none."""
    paths = {}
    with contextlib.suppress(Error):
        for location in lister(model):
            with contextlib.suppress(Error):
                path = LocalPath(model).side_file(location).path
                paths[os.path.realpath(path)] = path
    return paths
