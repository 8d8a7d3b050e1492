"""Patterns of names, in which `*` stands for any text and every other character for itself."""

from collections.abc import Collection, Iterable, Mapping
from itertools import chain

from sdgraph.core.errors import Error, hint
from sdgraph.core.node import Names, checked_names, checked_text


def captures(pattern: str, name: str) -> list[str] | None:
    """Return the text that each `*` stands for, or None if the name does not match.

    Each takes as little as it can, from the left. So the time is linear, unlike a regex's.
    """
    first, *rest = pattern.split("*")
    if not rest:
        return [] if name == pattern else None
    start, stop = len(first), len(name) - len(rest[-1])
    if start > stop or not name.startswith(first) or not name.endswith(rest[-1]):
        return None
    found = []
    for part in rest[:-1]:
        if (place := name.find(part, start, stop)) < 0:
            return None
        found.append(name[start:place])
        start = place + len(part)
    return [*found, name[start:stop]]


def checked_patterns(what: str, given: str | Iterable[str]) -> Names:
    """Return a caller's pattern or patterns as a tuple, or raise Error."""
    patterns = (given,) if isinstance(given, str) else checked_names(what, given)
    if what == "only" and not patterns:
        raise Error("only is empty, so it would choose no tensor")
    return patterns


def matching(flag: str, patterns: Iterable[str], names: Collection[str]) -> set[str]:
    """Return the names that any of the patterns matches. It is an Error if one matches none."""
    found = set()
    for pattern in patterns:
        if "*" in pattern:
            own = [name for name in names if captures(pattern, name) is not None]
        else:
            own = [pattern] if pattern in names else []
        if not own:
            raise Error(f"{flag} {pattern!r} matches no tensor{_advice(pattern, names)}")
        found.update(own)
    return found


def checked_rules(given: Mapping[str, str]) -> dict[str, str]:
    """Return a caller's pairs of an old and a new pattern, or raise Error."""
    if not isinstance(given, Mapping):
        raise Error(f"rename takes a mapping of old names to new ones, not {type(given).__name__}")
    rules = {
        checked_text("an old name", k): checked_text("a new name", v) for k, v in given.items()
    }
    for old, new in rules.items():
        if new.count("*") not in (0, old.count("*")):
            raise Error(
                f"--rename {old!r} to {new!r}: give the new name as many * as the old, or none"
            )
    return rules


def new_names(rules: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    """Map each name that changes to its new one. It is an Error if a rule is idle, or names clash.

    A name is changed once: by the rule that spells it out, or else by the first that matches.
    """
    patterns = [old for old in rules if "*" in old]
    changed, used = {}, set()
    for name in names:
        for old in (name,) if name in rules and "*" not in name else patterns:
            if (parts := captures(old, name)) is not None:
                first, *rest = rules[old].split("*")
                changed[name] = first + "".join(chain(*zip(parts, rest, strict=False)))
                used.add(old)
                break
    for old in (old for old in rules if old not in used):
        if any(captures(old, name) is not None for name in names):
            raise Error(f"--rename {old!r} matches only names that another rule renames")
        raise Error(f"--rename {old!r} matches no name{_advice(old, names)}")
    owners: dict[str, str] = {}
    for name in names:
        if not (new := changed.get(name, name)) and name:
            raise Error(f"--rename would give {name!r} an empty name")
        if owners.setdefault(new, name) != name:
            raise Error(f"--rename would name both {owners[new]!r} and {name!r} {new!r}")
    return {name: new for name, new in changed.items() if new != name}


def _advice(pattern: str, names: Collection[str]) -> str:
    if any(name.startswith(pattern) for name in names):
        return f"; for all names that start so, give {pattern + '*'!r}"
    return hint(pattern, names)
