"""Where a graph's .params file lies: X.params beside X.json, and X-0007.params beside X-symbol.json."""

import os
import re

_ENDING = re.compile(r"(-symbol)?(\.[^.]*)?$", re.IGNORECASE)


def _stem(graph: str) -> tuple[str, str, bool]:
    folder, name = os.path.split(graph)
    ending = _ENDING.search(name)
    assert ending
    return folder, name[: ending.start()], bool(ending[1])


def params_beside(graph: str) -> list[str]:
    folder, stem, is_symbol = _stem(graph)
    pattern = re.compile(re.escape(stem) + r"(-[0-9]+)?" * is_symbol + r"\.(?i:params)")
    try:
        names = os.listdir(folder or ".")
    except OSError:
        return []
    return [os.path.join(folder, name) for name in sorted(filter(pattern.fullmatch, names))]


def usual_params(graph: str) -> str:
    folder, stem, is_symbol = _stem(graph)
    return os.path.join(folder, f"{stem}{'-0000' * is_symbol}.params")
