"""The files in data/ that `sources pull` wrote. Any other file, or an edited one, is the user's."""

import hashlib
import os
import re
from pathlib import Path

import msgspec

from sqlxflow.compiler.errors import SqlxflowError
from sqlxflow.sources.data_folder import SCHEMA_SUFFIX

# The first goes into git with the schema files, so that a colleague's pull can update them.
SCHEMAS, SAMPLES = ".pulled-schemas.json", ".pulled-rows.json"
_DRAFT = ".pulling"
_IGNORED = ("/.gitignore", f"/{SAMPLES}", f"*{_DRAFT}")
_HEADING = "# Rows that `sqlxflow sources pull` sampled stay out of git."


class PulledFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # Each file's digest; while it is being replaced, both the old and the new.
        self._records = {name: self._read(folder / name) for name in (SCHEMAS, SAMPLES)}

    def is_users(self, file: Path) -> bool:
        if not os.path.lexists(file):
            return False
        known = self._records[_record_of(file)].get(self._key(file), ())
        return not (known and file.is_file() and _digest(file.read_bytes()) in known)

    def write(self, file: Path, content: bytes) -> None:
        assert not self.is_users(file), file
        record, key = _record_of(file), self._key(file)
        file.parent.mkdir(parents=True, exist_ok=True)
        if record == SAMPLES:
            self._ignore(key)
        # Recorded first, so that a kill never makes our file look like the user's.
        digests = self._records[record]
        digests[key] = [*digests.get(key, ()), _digest(content)]
        self._save(record)
        _replace(file, content)
        digests[key] = digests[key][-1:]
        self._save(record)

    def remove(self, file: Path) -> None:
        assert not self.is_users(file), file
        record, key = _record_of(file), self._key(file)
        file.unlink(missing_ok=True)
        self._records[record].pop(key, None)
        self._save(record)

    def _key(self, file: Path) -> str:
        return file.relative_to(self._folder).as_posix()

    def _ignore(self, key: str) -> None:
        """Only add to the file, which may be the user's. One that we make ignores itself."""
        path = self._folder / ".gitignore"
        old = path.read_text("utf-8", "replace").splitlines() if path.exists() else None
        pattern = "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", key)
        wanted = (_HEADING, *_IGNORED[old is not None :], pattern)
        if new := [line for line in wanted if line not in (old or ())]:
            unended = old and not path.read_bytes().endswith(b"\n")
            with path.open("a", encoding="utf-8") as file:
                file.write("\n" * bool(unended) + "".join(f"{line}\n" for line in new))

    def _save(self, record: str) -> None:
        encoded = msgspec.json.encode(self._records[record], order="sorted")
        _replace(self._folder / record, msgspec.json.format(encoded) + b"\n")

    @staticmethod
    def _read(path: Path) -> dict[str, list[str]]:
        try:
            return msgspec.json.decode(path.read_bytes(), type=dict[str, list[str]])
        except FileNotFoundError:
            return {}
        except msgspec.DecodeError as error:
            raise SqlxflowError(
                f"{path} is damaged ({error}). Restore it, or delete it with the files it lists."
            ) from None


def _record_of(file: Path) -> str:
    return SCHEMAS if file.name.endswith(SCHEMA_SUFFIX) else SAMPLES


def _digest(content: bytes) -> str:
    # Git may check a file out with other line ends.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:20]


def _replace(file: Path, content: bytes) -> None:
    draft = file.with_name(f".{os.getpid()}{_DRAFT}")
    try:
        draft.write_bytes(content)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
