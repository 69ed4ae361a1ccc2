"""`--changed`: the actions whose compiled form is not the one that was released or last built."""

from typing import NamedTuple

from sqlxflow.compiler.manifest import Manifest
from sqlxflow.facts.digests import build_of, has_code
from sqlxflow.review.builds import Builds
from sqlxflow.selection import is_runnable

# The reasons to select an action: its code differs, or there is none to compare with.
BUILT = ("changed since it was last built", "in no successful run yet")
RELEASED = ("changed since the release", "new since the release")


class Changes(NamedTuple):
    # Each changed action's name, with the reason in words.
    reasons: dict[str, str]
    # The actions that were last built before a change upstream of them was.
    stale: frozenset[str] = frozenset()
    # The actions of which this source has no record.
    unknown: frozenset[str] = frozenset()

    def before(self, other: "Changes") -> "Changes":
        """Ask another source about what this one does not know."""
        reasons = {n: why for n, why in self.reasons.items() if n not in self.unknown}
        reasons |= {n: why for n, why in other.reasons.items() if n in self.unknown}
        return Changes(reasons, self.stale | other.stale, self.unknown & other.unknown)


def changes(manifest: Manifest, builds: Builds, words: tuple[str, str] = BUILT) -> Changes:
    reasons, unknown = {}, set()
    for action in filter(is_runnable, manifest.actions.values()):
        name, codes = action.name, builds.codes.get(action.name, ())
        if not codes:
            unknown.add(name)
        if any(action.errors or not has_code(manifest, action, code) for code in codes):
            reasons[name] = words[0]
        elif (not codes or name in builds.unconfirmed) and not action.disabled:
            reasons[name] = words[1]
    stale = (
        name
        for name, build in builds.versions.items()
        if not (action := manifest.actions[name]).disabled
        and build != build_of(build.code, action, builds.versions.get)
    )
    return Changes(reasons, frozenset(stale), frozenset(unknown))
