"""Finds the file that a `require` names, by Node's rules and then from the project's root."""

import json
import posixpath
from collections.abc import Iterator
from typing import Any

from sqlxflow.compiler.sources import Sources, Unreadable

# Where project code believes the project to lie. compiler/js/path.js knows it too.
ROOT = "/project/"
ENDINGS = ("", ".js", ".json", ".cjs", ".sql", ".sqlx", ".yaml", ".yml")
NODE_MODULES = {
    *("assert", "buffer", "child_process", "crypto", "dns", "events", "fs", "http", "https"),
    *("net", "os", "process", "querystring", "stream", "tls", "url", "util", "vm", "zlib"),
}


class NotFound(Exception):
    """The message tells the user what to do."""


def find_module(sources: Sources, request: str, folder: str) -> str:
    """Return the path of what `request` names for a file in `folder`."""
    is_relative = request.partition("/")[0] in (".", "..")
    is_path = is_relative or request.startswith("/")
    if not is_path and (found := _installed(sources, request, folder)):
        return found
    start = posixpath.join(folder, request) if is_relative else request.removeprefix(ROOT)
    path = posixpath.normpath(start)
    if not _is_inside(path):
        raise NotFound(f'"{request}" lies outside the project\'s folder.')
    if found := _file(sources, path) or _folder(sources, path):
        return found
    raise NotFound(_missing(sources, request, path, is_path) + sources.missing_advice)


def declared_packages(sources: Sources) -> dict[str, Any]:
    package = _package(sources, ".")
    listed = (package.get(key) for key in ("devDependencies", "dependencies"))
    return {name: found[name] for found in listed if isinstance(found, dict) for name in found}


def _is_inside(path: str) -> bool:
    # On Windows a backslash or a drive would start another path.
    return path.partition("/")[0] not in ("", "..") and not any(mark in path for mark in "\\:\0")


def _split(request: str) -> tuple[str, str]:
    """Give the package's name and the path within it."""
    parts = request.split("/")
    length = 2 if request.startswith("@") else 1
    return "/".join(parts[:length]), "/".join(parts[length:])


def _installed(sources: Sources, request: str, folder: str) -> str | None:
    name, inner = _split(request)
    for above in _upwards(folder):
        home = posixpath.join(above, "node_modules", name)
        exported = _exported(_package(sources, home).get("exports"), f"./{inner}".rstrip("/"))
        path = posixpath.join(home, exported or inner)
        if found := _file(sources, path) or _folder(sources, path):
            return found
    return None


def _upwards(folder: str) -> Iterator[str]:
    while folder not in ("", "."):
        yield folder
        folder = posixpath.dirname(folder)
    yield ""


def _exported(exports: object, subpath: str) -> str | None:
    """Follow the `exports` of a package.json, as far as they name single files."""
    if isinstance(exports, dict) and subpath in exports:
        return _exported(exports[subpath], ".")
    if subpath != ".":
        return None
    if isinstance(exports, dict):
        exports = [exports[key] for key in exports if key in ("require", "node", "default")]
    if isinstance(exports, list):
        return next(filter(None, (_exported(choice, ".") for choice in exports)), None)
    return exports if isinstance(exports, str) else None


def _located(sources: Sources, path: str) -> str | None:
    path = posixpath.normpath(path)
    return sources.locate(path) if _is_inside(path) else None


def _file(sources: Sources, path: str) -> str | None:
    return next(filter(None, (_located(sources, path + ending) for ending in ENDINGS)), None)


def _folder(sources: Sources, path: str) -> str | None:
    main = _package(sources, path).get("main")
    starts = [main, f"{main}/index", "index"] if isinstance(main, str) else ["index"]
    return next(filter(None, (_file(sources, f"{path}/{start}") for start in starts)), None)


def _package(sources: Sources, folder: str) -> dict[str, Any]:
    path = _located(sources, f"{folder}/package.json")
    try:
        package = json.loads(sources.read(path)) if path else {}
    except (Unreadable, ValueError) as error:
        raise NotFound(f"{path} cannot be read. {error}") from None
    return package if isinstance(package, dict) else {}


def _missing(sources: Sources, request: str, path: str, is_path: bool) -> str:
    import difflib

    name, inner = _split(request)
    if name in declared_packages(sources) and not _package(sources, f"node_modules/{name}"):
        return f'The package "{name}" is not installed. Run `npm install` in the project\'s folder.'
    if name in NODE_MODULES or name.startswith("node:"):
        return f'Project code cannot use Node\'s "{name}". Of Node\'s modules it has only "path".'
    own = [*sources.under("includes"), *sources.under("definitions")]
    by_name = {posixpath.basename(file): file for file in own if not file.endswith(".sqlx")}
    nearest = difflib.get_close_matches(posixpath.basename(path), by_name, n=1, cutoff=0.7)
    hint = f' Did you mean "{by_name[nearest[0]]}"?' if nearest else ""
    if is_path or name in ("includes", "definitions") or inner or posixpath.splitext(name)[1]:
        return f'There is no file "{path}".{hint}'
    return f'The package "{name}" is not installed. Run `npm install {name}`.{hint}'
