"""Numbers, sizes and times as people read them."""

from datetime import UTC, datetime


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{max(0, seconds):.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def size(count: int) -> str:
    power = min(5, max(0, count.bit_length() - 1) // 10)
    return f"{count / 1024**power:.1f} {' KMGTP'[power]}iB" if power else f"{count} B"


def moment(seconds: float, utc: bool = False) -> str:
    at = datetime.fromtimestamp(seconds, UTC)
    return f"{at if utc else at.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def billed(count: int, withheld: int = 0) -> str:
    """Under row access policies BigQuery withholds a job's bytes, which is not to say 0."""
    if not withheld:
        return size(count)
    return f"at least {size(count)}" if count else "unknown bytes"


def savings(skipped: int, count: int) -> str:
    """Of the actions that were skipped as unchanged. Empty if there are none."""
    whose = "Its last build was" if skipped == 1 else "Their last builds were"
    sent = f"{counted(skipped, 'action')} could not have changed, and sent no job."
    if not count:
        return sent if skipped else ""
    return f"{sent} {whose} billed {size(count)}."
