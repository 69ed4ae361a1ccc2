"""Reads `sqlxflow.yaml`."""

import re
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

from yaml import Node

from sqlxflow.compiler.cycles import cycles, shortest_cycle
from sqlxflow.compiler.errors import suggestion
from sqlxflow.compiler.settings import (
    BACKENDS,
    LONGEST_SCHEDULE,
    MOST_JOBS,
    ActionRule,
    ActionSettings,
    Cloud,
    Environment,
    Freshness,
    Settings,
    Workflow,
)
from sqlxflow.compiler.sources import Folder, Sources
from sqlxflow.compiler.yaml_file import Reader, YamlFile

FILE = "sqlxflow.yaml"
_NAMES_COLUMNS = "This setting names a table's columns, so it belongs under actions: NAME."
_OF_ONE_TABLE = "This setting is about one table, so it belongs under actions: NAME."
_TABLES = re.compile(r"(?:(?:[\w-]+(?:\.[\w-]+)+:)?[\w-]+\.)?[\w*?\[\]!-]+\.[\w*?\[\]! -]+")
_OBJECTS = re.compile(r"gs://[a-z0-9._-]+/(?!.*, *gs://).*[^/]")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_BASES = {"": 1000, "i": 1024}
_DURATION = (
    r"(\d+(?:\.\d+)?)\s*(ms|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?)"
)


def read_settings(folder: Path) -> Settings:
    return settings_of(Folder(Path(folder)))


_TERRAFORM_STATE = ("state_bucket", "state_prefix")


def settings_of(sources: Sources) -> Settings:
    path = sources.locate(FILE)
    if not path:
        return Settings()
    file = YamlFile(sources, path)
    scheduled: list[Node] = []
    followed: dict[str, list[Node]] = {}
    found = file.record(
        file.root,
        {
            "workflows": lambda node: {
                file.text(name): _workflow(
                    file, name, body, followed.setdefault(file.text(name), [])
                )
                for name, body in file.pairs(node)
            },
            "environments": lambda node: {
                file.text(name): _environment(file, body, scheduled)
                for name, body in file.pairs(node)
            },
            "actions": lambda node: tuple(_rule(file, *pair) for pair in file.pairs(node)),
            **_shared_readers(file),
            **dict.fromkeys(
                ("keep_on_update", "assertion_filter", "renamed", "dropped"),
                lambda node: file.refuse(node, _NAMES_COLUMNS),
            ),
            **dict.fromkeys(
                ("freshness", "restricted_input"), lambda node: file.refuse(node, _OF_ONE_TABLE)
            ),
            "gate_on_assertions": file.flag,
            "backend": file.choice(BACKENDS),
        },
    )
    known = found.get("workflows", {})
    for node in chain(scheduled, *followed.values()):
        if (name := file.text(node)) not in known:
            file.refuse(node, f'There is no workflow "{name}".{suggestion(name, known)}')
    edges = {name: [w for w in workflow.after if w in known] for name, workflow in known.items()}
    for circle in cycles(edges):
        names = shortest_cycle(edges, min(circle), circle)
        path = " after ".join([*names, names[0]])
        file.refuse(followed[names[0]][0], f"These workflows start each other in a circle: {path}.")
    file.finish()
    return Settings(**_as_fields(found))


def _shared_readers(file: YamlFile) -> dict[str, Reader]:
    """The settings that the project and single actions both take."""
    return {
        "retries": file.parsed(_count),
        "timeout": file.parsed(seconds),
        "priority": file.choice(("interactive", "batch")),
        "max_bytes_billed": file.parsed(byte_count),
        "null_row_conditions": file.choice(("fail", "pass")),
        "check_merges": file.flag,
        "null_keys": file.choice(("match", "distinct")),
        "late_rows": file.choice(("fail", "merge")),
        "severity": file.choice(("error", "warn")),
        "assert_before_write": file.flag,
        "clock": file.choice(("run", "warehouse")),
        "skip_unchanged": file.flag,
    }


def _rule(file: YamlFile, key: Node, node: Node) -> ActionRule:
    readers = _shared_readers(file) | {
        "keep_on_update": lambda names: _selection(file, names),
        "assertion_filter": lambda condition: file.text(condition).strip(),
        "freshness": lambda rule: _freshness(file, rule),
        "renamed": file.texts_by_key,
        "dropped": lambda names: _selection(file, names),
        "restricted_input": file.flag,
    }
    found = _as_fields(file.record(node, readers, never_blank=readers))
    line = key.start_mark.line + 1
    return ActionRule(file.text(key).strip(), line, tuple(found), ActionSettings(**found))


def _freshness(file: YamlFile, node: Node) -> Freshness:
    readers = {"within": file.parsed(seconds), "column": lambda name: file.text(name).strip()}
    found = file.record(node, readers, never_blank=readers)
    if "within" not in found:
        file.refuse(node, "freshness needs within, as in { within: 6h, column: loaded_at }.")
    return Freshness(found.get("within", 0), found.get("column", ""))


def _as_fields(found: dict[str, Any]) -> dict[str, Any]:
    return {"timeout_seconds" if key == "timeout" else key: value for key, value in found.items()}


def _workflow(file: YamlFile, name: Node, node: Node, followed: list[Node]) -> Workflow:
    """The names under `after` are added to `followed`, to be checked once all is read."""

    def after(listed: Node) -> tuple[str, ...]:
        followed.extend(file.items(listed))
        return tuple(dict.fromkeys(file.texts(listed)))

    flags = ("include_deps", "include_dependents", "with_assertions", "full_refresh")
    found = file.record(
        node,
        {
            **dict.fromkeys(("actions", "tags", "exclude"), lambda names: _selection(file, names)),
            **dict.fromkeys(("when", "when_all"), lambda listed: _arrivals(file, listed)),
            **dict.fromkeys((*flags, "catch_up", "skip_unchanged"), file.flag),
            "schedule": file.parsed(_schedule),
            "time_zone": file.parsed(_time_zone),
            "after": after,
            "overlap": file.choice(("queue", "skip", "latest")),
            "expect_by": file.parsed(_time_of_day),
            "vars": file.texts_by_key,
            "priority": file.choice(("interactive", "batch")),
            "max_jobs": file.parsed(_job_count),
            "service_account": file.parsed(_service_account),
            "timeout": file.parsed(seconds),
            "max_bytes_billed": file.parsed(byte_count),
        },
        # Left out, the first two select the whole project.
        never_blank=(
            *("actions", "tags", "schedule", "when", "when_all"),
            *("after", "expect_by", "service_account"),
        ),
    )
    if found.get("when") and found.get("when_all"):
        file.refuse(name, "A workflow takes when or when_all, not both.")
    if found.get("catch_up") and found.get("overlap") in ("skip", "latest"):
        file.refuse(
            name, f"catch_up runs every moment, and overlap: {found['overlap']} drops some."
        )
    return Workflow(**_as_fields(found))


def _selection(file: YamlFile, node: Node) -> tuple[str, ...]:
    """No name holds a comma, so `tags: a, b` can only mean two."""
    return tuple(name.strip() for text in file.texts(node) for name in text.split(","))


def _arrivals(file: YamlFile, node: Node) -> tuple[str, ...]:
    """Terraform reads these as they stand, so an untidy one is refused rather than fixed."""
    for item in file.items(node):
        text = file.text(item)
        if not _TABLES.fullmatch(text) and not _OBJECTS.fullmatch(text):
            file.refuse(item, f'"{text}" names nothing that can arrive. {_arrival_advice(text)}')
    return file.texts(node)


def _arrival_advice(text: str) -> str:
    if "," in text:
        return f"Write a list: [{text}]."
    for fixed in (text.replace("`", "").replace(":", "."), f"{text.rstrip('/')}/*"):
        if _TABLES.fullmatch(fixed) or _OBJECTS.fullmatch(fixed):
            return f'Did you mean "{fixed}"?'
    return "Write dataset.table, project.dataset.table or gs://bucket/pattern."


def _environment(file: YamlFile, node: Node, scheduled: list[Node]) -> Environment:
    """The names under `schedules` are added to `scheduled`, to be checked once all is read."""

    def schedules(listed: Node) -> dict[str, object]:
        read = file.parsed(lambda text: "" if text.lower() in ("off", "false") else _schedule(text))
        pairs = file.pairs(listed)
        scheduled.extend(name for name, _ in pairs)
        return {file.text(name): read(value) for name, value in pairs}

    names = ("project", "location", "default_schema", "assertion_schema")
    texts = dict.fromkeys((*names, "database_suffix", "schema_suffix", "table_prefix"), file.text)
    readers: dict[str, Reader] = {**texts, "vars": file.texts_by_key}
    readers["cloud"] = lambda cloud: _cloud(file, cloud)
    readers |= {"backend": file.choice(BACKENDS), "production": file.flag}
    readers |= {"schedules": schedules, "max_jobs": file.parsed(_job_count)}
    found = file.record(node, readers, never_blank=("project",))
    cloud = found.pop("cloud", {})
    return Environment(**found, **cloud)


def _cloud(file: YamlFile, node: Node) -> dict[str, Any]:
    """Terraform reads its own variables from the file, so here they are only checked."""
    lists = (
        "operators",
        "alert_emails",
        "alert_channels",
        "writable_projects",
        "readable_projects",
    )
    readers: dict[str, Reader] = {
        **dict.fromkeys((*Cloud.__struct_fields__, *_TERRAFORM_STATE), file.text),
        **dict.fromkeys(lists, file.texts),
        **dict.fromkeys(("keep_runs_days", "max_instances"), file.parsed(_count)),
    }
    found = file.record(node, readers)
    if missing := [key for key in Cloud.__struct_fields__ if not found.get(key)]:
        file.refuse(node, f"cloud needs {' and '.join(missing)}.")
        return {}
    cloud = Cloud(*(found[key] for key in Cloud.__struct_fields__))
    return {"cloud": cloud} | {key: found[key] for key in _TERRAFORM_STATE if key in found}


def seconds(text: str) -> int:
    """Read a time such as "90s", "2h" or "1h 30m". A bare number counts seconds."""
    typed = text.strip().lower()
    typed += "s" * typed.isdecimal()
    total = 0.0
    if len(typed) < 40 and re.fullmatch(rf"(?:{_DURATION}\s*)+", typed):
        parts = re.findall(_DURATION, typed)
        total = sum(float(n) * _SECONDS.get(unit, _SECONDS[unit[0]]) for n, unit in parts)
    if total <= 0:
        raise ValueError(f'Expected a time such as 90s, 10m or 2h, not "{text}".')
    return max(1, round(total))


def as_typed(seconds: int) -> str:
    """Write a time in the largest unit that gives a whole number: 93600 is "26h"."""
    return next(f"{seconds // _SECONDS[u]:.0f}{u}" for u in "dhms" if not seconds % _SECONDS[u])


def size_as_typed(size: int) -> str:
    """The shortest spelling that `byte_count` reads as exactly this size."""
    units = [(f"{p}{i}B", b**n) for n, p in enumerate("KMGTP", 1) for i, b in _BASES.items()]
    spellings = [str(size), *(f"{size / unit:g}{name}" for name, unit in units if size >= unit)]
    return min((s for s in spellings if "e" not in s and byte_count(s) == size), key=len)


def byte_count(text: str) -> int:
    found = re.fullmatch(r"(\d{1,19}(?:\.\d+)?)\s*(?:([KMGTP])(I)?)?B?", text.strip().upper())
    if not found or not float(found[1]):
        raise ValueError(f'Expected a size such as 500GB or 1TiB, not "{text}".')
    power = " KMGTP".index(found[2] or " ")
    return round(float(found[1]) * int(_BASES["i" if found[3] else ""] ** power))


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ValueError(f'Expected a whole number, not "{text}".')
    return int(text)


def _schedule(text: str) -> str:
    from cronsim import CronSim, CronSimError

    advice = 'It has five fields, such as "0 3 * * *".'
    if len(text) > LONGEST_SCHEDULE:
        raise ValueError(f"A cron schedule has at most {LONGEST_SCHEDULE} characters.")
    try:
        if len(text.split()) == 5 and next(CronSim(text, datetime(2000, 1, 1, tzinfo=UTC)), None):
            return " ".join(text.split())
    except CronSimError as error:
        advice = f"{error}."
    raise ValueError(f'"{text}" is not a cron schedule. {advice}')


def _time_of_day(text: str) -> str:
    if found := re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(:00)?", text.strip()):
        return f"{found[1]:0>2}:{found[2]}"
    raise ValueError(f'Expected a time of day from "00:00" to "23:59", not "{text}".')


def _job_count(text: str) -> int:
    if not (text.isdecimal() and len(text) < 9 and 1 <= int(text) <= MOST_JOBS):
        raise ValueError(f'Expected a number of jobs from 1 to {MOST_JOBS}, not "{text}".')
    return int(text)


def _service_account(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9-]+@[a-z0-9.-]+\.gserviceaccount\.com", text):
        raise ValueError(f'Expected NAME@PROJECT.iam.gserviceaccount.com, not "{text}".')
    return text


def _time_zone(text: str) -> str:
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(text).key
    except (KeyError, ValueError, OSError):
        hint = suggestion(text, zoneinfo.available_timezones())
        raise ValueError(f'"{text}" is not a time zone such as Asia/Tokyo.{hint}') from None
