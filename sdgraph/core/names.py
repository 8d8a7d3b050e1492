"""Making names unique."""

from collections.abc import Iterable


class UniqueNames:
    """Hands out each name as it is the first time, and with a suffix after that."""

    def __init__(self, wanted_later: Iterable[str] = ()) -> None:
        self._reserved = set(wanted_later)
        self._last_suffix: dict[str, int] = {}

    def claim(self, name: str) -> str:
        unique = name
        while unique in self._last_suffix or (unique != name and unique in self._reserved):
            self._last_suffix[name] += 1
            unique = f"{name}_{self._last_suffix[name]}"
        self._last_suffix[unique] = 0
        return unique
