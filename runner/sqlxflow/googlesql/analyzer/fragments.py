"""A piece of DuckDB SQL, together with the facts about it that decide where it may be put."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import NoReturn

from msgspec import Struct


class Trait(Enum):
    # Each evaluation gives another result: RAND() and GENERATE_UUID().
    VOLATILE = auto()
    # It reads the alias of a volatile column, and so would evaluate that column again.
    VOLATILE_ALIAS = auto()
    SUBQUERY = auto()
    WINDOW = auto()
    # COUNT(*) names no column, so it counts the rows of whichever query it is moved into.
    COUNT_STAR = auto()
    # It may raise an error through `values.fail`.
    RAISES = auto()


class Fragment(Struct, frozen=True):
    """Whatever is built from fragments, with `+`, `compose` or `join`, has all of their traits.

    A fragment is no `str` and cannot stand in an f-string, so no caller can drop them by mistake.
    Read `text` only to hand finished SQL to DuckDB.
    """

    text: str = ""
    traits: frozenset[Trait] = frozenset()

    def marked(self, *traits: Trait) -> "Fragment":
        return Fragment(self.text, self.traits.union(traits))

    def __add__(self, other: "Fragment | str") -> "Fragment":
        if isinstance(other, str):
            return Fragment(self.text + other, self.traits)
        return Fragment(self.text + other.text, self.traits | other.traits)

    def __radd__(self, other: str) -> "Fragment":
        return Fragment(other + self.text, self.traits)

    def __bool__(self) -> bool:
        return bool(self.text)

    def __str__(self) -> NoReturn:
        raise TypeError("Formatting a Fragment would drop its traits; use compose() or join().")


EMPTY = Fragment()


def join(separator: str, parts: Iterable[Fragment | str]) -> Fragment:
    texts, traits = _separate(parts)
    return Fragment(separator.join(texts), traits)


def compose(template: str, *parts: Fragment | str) -> Fragment:
    """Put the parts at the template's `{}`, as `str.format` does."""
    texts, traits = _separate(parts)
    return Fragment(template.format(*texts), traits)


def _separate(parts: Iterable[Fragment | str]) -> tuple[list[str], frozenset[Trait]]:
    texts, traits = [], EMPTY.traits
    for part in parts:
        if isinstance(part, str):
            texts.append(part)
        else:
            texts.append(part.text)
            if part.traits:
                traits |= part.traits
    return texts, traits
