"""Script patterns that each take one input section and no other."""

import re
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase

from pgo_tool.model import UnitKey
from pgo_tool.toolchain.linkmap import InputSection, LinkMap
from pgo_tool.toolchain.script import file_matches


class Selectors:
    """Writes input section descriptions that tell apart the sections of one link."""

    def __init__(self, link_map: LinkMap) -> None:
        self._by_name: dict[str, list[InputSection]] = defaultdict(list)
        for section in link_map.sections:
            if section.size:
                self._by_name[section.name].append(section)

    def rule(self, key: UnitKey) -> str | None:
        """A rule that takes only this section, or None if no pattern tells it from all others."""
        glob = _glob(key.section)
        names = (
            [glob] if glob == key.section else [n for n in self._by_name if fnmatchcase(n, glob)]
        )
        candidates = [section for name in names for section in self._by_name[name]]
        for pattern in _file_patterns(key):
            matches = (
                s for s in candidates if pattern == "*" or file_matches(pattern, s.file, s.member)
            )
            if next(matches, None) and not next(matches, None):
                return f"{pattern}({glob})"
        return None


def _file_patterns(key: UnitKey) -> Iterator[str]:
    """The patterns for a unit's file, shortest first, so that a script holds little of a path.

    Each is a glob: given a plain name, GNU ld would load that file again.
    """
    yield "*"
    if key.file:
        member = f":{_glob(key.member)}" if key.member else ""
        starts = [0, *(match.end() for match in re.finditer(r"[/\\]", key.file))]
        for start in reversed(starts):
            yield f"*{_glob(key.file[max(start - 1, 0) :]).lstrip('*')}{member}"
        whole = _glob(key.file)
        if not whole.startswith("*"):
            yield f"[{whole[0]}]{whole[1:]}{member}"
    elif key.member:
        yield f"*{key.member}"


def _glob(name: str) -> str:
    """A glob for a name, with a wildcard for each character that means something in a script.

    Slashes beside a wildcard go too, since "/*" would start a comment.
    """
    return re.sub(r"/*(?:[^\w.$/+-]/*)+", "*", name, flags=re.ASCII)
