"""Which tables are stale."""

from sqlxflow.cli.views.terminal import Screen, print_json
from sqlxflow.compiler.settings_file import as_typed
from sqlxflow.control.stale_tables import TableAge
from sqlxflow.control.wording import counted, duration, moment


def show_freshness(findings: list[TableAge], now: float, as_json: bool) -> None:
    screen, fresh = Screen(), sum(found.status == "fresh" for found in findings)
    if as_json:
        print_json(findings)
    elif not findings:
        screen.say("No such table has a freshness setting under `actions:` in sqlxflow.yaml.")
    else:
        for found in findings:
            screen.say(f"  {found.status:<7}  {found.name}: {_detail(found, now)}", found.status)
        screen.say(f"{fresh:,} of {counted(len(findings), 'table')} fresh.")


def _detail(found: TableAge, now: float) -> str:
    if found.error:
        return found.error
    future = ""
    if found.future is not None:
        future = f" Rows dated in the future, up to {moment(found.future, utc=True)}, do not count."
    if found.newest is None:
        column = f"{'past ' * bool(future)}{found.column}"
        return f"no row has a {column}.{future}" if column else "it has no rows."
    what = "a run found it up to date at" if found.confirmed else "it last changed at"
    what = f"its newest {found.column} is" if found.column else what
    age = now - found.newest
    ago = f", {age / 86400:,.0f} days ago" if age > 2 * 86400 else f", {duration(age)} ago"
    when = moment(found.newest, utc=True) + ago * (age >= 0)
    return f"{what} {when}. The limit is {as_typed(found.within_seconds)}.{future}"
