"""`init`: a new project, from a template."""

import re
from pathlib import Path

from sqlxflow.compiler.errors import SqlxflowError

# Under its own name it would apply to this package, and to the wheel's build.
_IGNORE_FILE = "gitignore"


def write_project(template: Path, folder: Path, project: str = "", location: str = "") -> None:
    for text, what in ((project, "a Google Cloud project"), (location, "a BigQuery location")):
        if text and not re.fullmatch(r"[A-Za-z][A-Za-z0-9.:_-]*[A-Za-z0-9]|[A-Za-z]", text):
            raise SqlxflowError(f'"{text}" is not the name of {what}.')
    names = [path.name for path in template.iterdir() if path.name != _IGNORE_FILE]
    if taken := sorted(name for name in [*names, "dataform.json"] if (folder / name).exists()):
        raise SqlxflowError(f"{folder / taken[0]} exists already. Give init a new folder.")
    for source in filter(Path.is_file, template.rglob("*")):
        name = ".gitignore" if source.name == _IGNORE_FILE else source.relative_to(template)
        data = source.read_bytes()
        if source.suffix == ".yaml":
            data = _filled(data.decode(), project, location).encode()
        if not (folder / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)


def _filled(text: str, project: str, location: str) -> str:
    if location:
        text = re.sub(r"(?m)^(defaultLocation:) .*", rf"\1 {location}", text)
    if project:
        # The comment above it asks for a project to be named.
        text = re.sub(r"(?m)(?:^#.*\n)*^(?=defaultProject:)", "", text)
        text = text.replace("my-project", project)
    return text
