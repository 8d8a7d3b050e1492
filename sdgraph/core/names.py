"""Making names unique."""

from collections.abc import Iterable


class UniqueNames:
    """Returns each name unchanged the first time, and with a suffix after that.

    A suffixed name is never one of `reserved`, so those can still be claimed later.
    """

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._reserved = set(reserved)
        self._last_suffix: dict[str, int] = {}

    def reserve(self, name: str) -> None:
        """Record that a name is taken."""
        self._last_suffix.setdefault(name, 0)

    def claim(self, name: str) -> str:
        unique = name
        while unique in self._last_suffix or (unique != name and unique in self._reserved):
            self._last_suffix[name] += 1
            unique = f"{name}_{self._last_suffix[name]}"
        self._last_suffix[unique] = 0
        return unique
