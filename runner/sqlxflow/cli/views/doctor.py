"""What `doctor` finds, with the fix for each failure."""

from collections import Counter
from textwrap import indent

from sqlxflow.cli.views.terminal import Screen
from sqlxflow.control.wording import counted
from sqlxflow.doctor.findings import Finding

MOST_LINES = 10


class Tally:
    def __init__(self, aside: bool) -> None:
        self._screen, self.findings = Screen(aside), list[Finding]()

    def tell(self, finding: Finding) -> None:
        self.findings.append(finding)
        _show(self._screen, finding)

    def sum_up(self, was_local: bool) -> None:
        say, counts = self._screen.say, Counter(finding.status for finding in self.findings)
        summary = ", ".join(f"{count} {status}" for status, count in counts.items())
        say(f"\n{counted(len(self.findings), 'check')}: {summary}.", "failed")
        if was_local:
            say("That was DuckDB. --on bigquery checks BigQuery, and --on cloud a deployment.")


def _show(screen: Screen, finding: Finding) -> None:
    lines = list(finding.private[:MOST_LINES])
    if more := len(finding.private[MOST_LINES:]):
        lines.append(f"and {more} more")
    if finding.fix:
        lines.append(f"Fix: {finding.fix}")
    head = f"{finding.check}: {finding.detail}" if finding.detail else finding.check
    screen.say(
        f"{finding.status:8} " + indent("\n".join([head, *lines]), " " * 9)[9:], finding.status
    )
