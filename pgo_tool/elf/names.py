"""Gives symbols the names that they have in the source, and matches the names that users write."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache

from pycxxfilt import demangle

# Not the brackets of a function type, as in `function<void (int)>`, nor those of a namespace.
_PARAMETERS = re.compile(r"(?<=[^:\s])\((?!anonymous).*| \[clone .*")
_INNERMOST_ARGUMENTS = re.compile(r"(?<!operator)(?<!operator<)<[^<>]*>")
_LONG_NAME = 100


def readable(symbol: str) -> str:
    """The symbol itself, unless it is a C++ name that can be read."""
    try:
        return (symbol.startswith("_Z") and demangle(symbol)) or symbol
    except ValueError:  # libstdc++ has names of GCC's own.
        return symbol


def brief(name: str) -> str:
    """A readable name for a sentence. A long one has * for its template arguments."""
    if len(name) <= _LONG_NAME:
        return name
    while (outer := _INNERMOST_ARGUMENTS.sub("\0", name)) != name:
        name = outer
    return name.replace("\0", "<*>")


@cache
def spellings(name: str) -> tuple[str, ...]:
    """The ways to write a symbol or a readable name. The last is the barest.

    They leave out a suffix such as .part.0, C++ mangling, parameters and unnamed namespaces.
    """
    plain = name.partition(".")[0]
    suffixed, full = readable(name), readable(plain)
    qualified = _PARAMETERS.sub("", suffixed).partition(".")[0]
    bare = full.replace("(anonymous namespace)::", "").partition("(")[0]
    return tuple(dict.fromkeys([name, *filter(None, [plain, suffixed, full, qualified, bare])]))


def is_named(names: Iterable[str], pattern: str) -> bool:
    """Whether the pattern spells one of the names, as it stands or as a glob."""
    return any(
        spelling == pattern or fnmatchcase(spelling, pattern)
        for name in names
        for spelling in spellings(name)
    )
