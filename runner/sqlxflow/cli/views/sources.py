"""The tables that the project reads and does not build, and a pull of their files."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlxflow.cli.views.terminal import Screen, print_json
from sqlxflow.control.sources import ProjectSources
from sqlxflow.control.wording import billed, counted
from sqlxflow.selection import some_of

if TYPE_CHECKING:
    from sqlxflow.control.pull.samples import Sampling
    from sqlxflow.control.pull.writing import Pulled


def show_sources(sources: ProjectSources, as_json: bool) -> None:
    found = sources.described()
    if as_json:
        print_json(found)
        return
    screen = Screen()
    if not found:
        screen.say("The project reads no table that it does not build.")
        return
    screen.rows([_line(source) for source in found])
    counts = {has: sum(s["has"] == has for s in found) for has in ("rows", "schema", "nothing")}
    screen.say(
        f"\n{counted(len(found), 'source')}: {counts['rows']:,} with rows,"
        f" {counts['schema']:,} with only a schema, {counts['nothing']:,} with nothing."
    )
    if counts["nothing"]:
        screen.say(f"To get their schemas from BigQuery:  {sources.pull_command}")


def _line(source: dict[str, Any]) -> dict[str, str]:
    how = "declared" if source["declared"] else "named in SQL"
    names = [Path(file).name for file in source["files"]]
    return {
        "source": source["name"],
        "known as": "made from files" if source["from_files"] else how,
        "readers": str(len(source["readers"])),
        "in data/": some_of(names, 2) or "nothing",
    }


def show_pull(sources: ProjectSources, sampling: "Sampling", as_json: bool) -> "list[Pulled]":
    screen, count, results = Screen(aside=as_json), len(sources.chosen), []
    if count:
        folder = f"{sources.data.path}{os.sep}"
        screen.say(f"Pulling {counted(count, 'source')} from BigQuery into {folder}")
        for pulled in sources.pull(sampling):
            results.append(pulled)
            _tell(screen, pulled, f"{len(results):>{len(str(count))}}/{count}")
    failed = sum(bool(pulled.error) for pulled in results)
    counts = [pulled.bytes_billed for pulled in results]
    total = billed(sum(filter(None, counts)), counts.count(None))
    screen.say(
        f"\n{len(results) - failed:,} of {counted(len(results), 'source')} done, {total} billed."
    )
    if any(pulled.rows for pulled in results):
        screen.say("Commit the schema files. The sampled rows are kept out of git.")
    elif not sampling.rows and any(pulled.written for pulled in results):
        screen.say("A schema file alone is an empty table. --rows N adds a free sample.")
    if as_json:
        print_json(results)
    return results


def _tell(screen: Screen, pulled: "Pulled", progress: str) -> None:
    facts = ["schema"] * any(name.endswith(".schema.json") for name in pulled.written)
    facts += [counted(pulled.rows, "row")] if pulled.rows is not None else []
    if pulled.bytes_billed != 0:
        facts.append(f"{billed(pulled.bytes_billed or 0, pulled.bytes_billed is None)} billed")
    facts += [f"kept your {', '.join(pulled.kept[:3])}"] * bool(pulled.kept)
    status = "failed" if pulled.error else "pulled" if pulled.written else "skipped"
    details = f" ({', '.join(facts)})" if facts else ""
    screen.say(f"  {progress}  {status:<7}  {pulled.name}{details}", status)
    for text in filter(None, (pulled.error, *pulled.notes)):
        screen.say(f"{' ' * (len(progress) + 13)}{text}")
