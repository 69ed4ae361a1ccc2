"""Holds the vars that a project's settings give to those that its code reads."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from msgspec.structs import replace

from sqlxflow.compiler.drafts import Draft, VarsSeen
from sqlxflow.compiler.errors import Diagnostic, ProjectError, near_miss
from sqlxflow.compiler.problems import Problem
from sqlxflow.compiler.settings import Settings
from sqlxflow.compiler.settings_file import FILE

_CODE = (".js", ".sqlx")
_READ = re.compile(r"""vars(?<!\wvars)\s*(?:\??\.\s*([\w$]+)|\[\s*["']([^"'\n]+)["']\s*\])""")
_UNPACKED = re.compile(r"\{([^{}]{1,2000})\}\s*=\s*[\w.]*\bvars\b(?!\s*[.\[?])")
_NEVER_OPTIONAL = ("unset bigqueryPolicyTags ", "unset columns ", "unset uniqueKey ")


class VarNames:
    """`values` are the vars of this compilation. Other runs may have those of `settings`."""

    def __init__(
        self,
        values: Mapping[str, str],
        settings: Settings,
        sources: Mapping[str, str],
        seen: VarsSeen,
    ) -> None:
        self._values, self._are_listed = values, seen.are_listed
        given = [each.vars for each in settings.environments.values()]
        given += [each.vars for each in settings.workflows.values()]
        self._elsewhere = {name: None for names in given for name in names}
        self._code = {path: text for path, text in sources.items() if path.endswith(_CODE)}
        # The text shows the reads of branches that were not taken, and `seen` those of aliases.
        reads = [
            (name, path)
            for path, text in self._code.items()
            if "vars" in text
            for name in _names_read(text)
        ]
        reads += ((name, path) for name, paths in seen.read.items() for path in paths)
        self._own_reads = [each for each in dict.fromkeys(reads) if "node_modules/" not in each[1]]
        self._read = {name for name, _ in reads}.union(() if seen.are_listed else seen.read)

    def refuse_misspelt(self, typed: Collection[str]) -> None:
        """Of a command's vars. The real one would keep its default, and load the wrong rows."""
        for name in typed:
            if meant := self._meant(name, self._read.union(self._values).difference(typed)):
                message = f'Nothing reads the var "{name}". Did you mean "{meant}"?'
                raise ProjectError(Diagnostic(message))

    def slips(self) -> list[Problem]:
        """Return each misspelt var that bears on this compilation."""
        given = (slip for name, slip in self._misspelt_settings() if name in self._values)
        return [*given, *self._misspelt_reads()]

    def slips_elsewhere(self) -> list[Problem]:
        """Return those that only another workflow or environment would meet."""
        return [slip for name, slip in self._misspelt_settings() if name not in self._values]

    def judged(self, drafts: list[Draft]) -> list[Draft]:
        return [
            replace(draft, problems=tuple(self._judged(draft))) if draft.problems else draft
            for draft in drafts
        ]

    def _judged(self, draft: Draft) -> Iterator[Problem]:
        """A missing value does no harm until its action runs."""
        # An action may be meant only for the workflow or the environment that gives it a var.
        later = self._read & (self._elsewhere.keys() - self._values.keys())
        is_off = draft.action.disabled
        for problem in draft.problems:
            comes_later = problem.word in later if problem.word else later
            if not (problem.lacks_value and (is_off or comes_later)):
                yield problem
            # A setting that only some environments give is optional, but for these.
            elif not problem.word or is_off or problem.doubt.startswith(_NEVER_OPTIONAL):
                yield replace(problem, severity="warning", blocks=not is_off)

    def _meant(self, name: str, real: Iterable[str]) -> str:
        """Return the var that a given one is a slip for, if the code cannot be reading it."""
        meant = "" if name in self._read else near_miss(name, sorted(real))
        if not meant or (meant in self._read and not self._are_listed):
            return meant
        # A copy of the vars is read as any object is. A column of that name is no such read.
        return "" if any(_has_key(text, name) for text in self._code.values()) else meant

    def _is_mentioned(self, name: str) -> bool:
        return any(_has_word(text, name) for text in self._code.values())

    def _misspelt_settings(self) -> Iterator[tuple[str, Problem]]:
        for name in self._elsewhere:
            meant = self._meant(name, self._read.union(self._values))
            if meant and self._is_mentioned(meant):
                yield name, _slip(f'Nothing reads the var "{name}".', meant, FILE, name)

    def _misspelt_reads(self) -> Iterator[Problem]:
        given = self._elsewhere | dict.fromkeys(self._values)
        for name, path in self._own_reads:
            meant = "" if name in given else near_miss(name, given)
            # Code that reads both takes the unset one for an option.
            if meant and not _has_key(self._code.get(path, ""), meant):
                yield _slip(f'No var is named "{name}".', meant, path, name)


def _slip(message: str, meant: str, file: str, near: str) -> Problem:
    return Problem(message, file, 1, near=near, advice=f'Did you mean "{meant}"?')


def _names_read(text: str) -> list[str]:
    """`vars.day`, `vars["day"]` and `const { day } = vars` each read day."""
    names = [dotted or quoted for dotted, quoted in _READ.findall(text)]
    for listed in _UNPACKED.findall(text):
        names += re.findall(r"(?:^|,)\s*([\w$]+)", listed)
    return list(dict.fromkeys(names))


def _has_key(text: str, name: str) -> bool:
    word = re.escape(name)
    return bool(re.search(rf"""[."']{word}\b|\{{[^{{}}]*\b{word}\b[^{{}}]*\}}\s*=""", text))


def _has_word(text: str, word: str) -> bool:
    return word in text and bool(re.search(rf"(?<![\w$]){re.escape(word)}(?![\w$])", text))
