"""The options modifiedAfter, modifiedBefore and timeZone."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from .program import PackfsError

EPOCH = datetime.fromtimestamp(0, timezone.utc)  # noqa: UP017 (Python 3.10 has no UTC)


@dataclass(frozen=True)
class Period:
    """In microseconds since the epoch. As with binaryFile, neither end is a part of it."""

    after: int | None
    before: int | None

    def __contains__(self, time: int) -> bool:
        return (self.after is None or time > self.after) and (
            self.before is None or time < self.before
        )


def zone_named(name: str) -> tzinfo:
    if fixed := re.fullmatch(r"Z|(?:GMT|UTC)?(?:([+-])([01]?\d)(?::?([0-5]\d))?)?", name):
        sign, hours, minutes = fixed.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    try:
        return ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        raise PackfsError(
            f"unknown time zone '{name}'; give timeZone as in Europe/Paris or +01:00"
        ) from None


def bound(name: str, options: Mapping[str, str]) -> int | None:
    if (text := options.get(name.lower())) is None:
        return None
    try:
        time = datetime.fromisoformat(re.sub("Z$", "+00:00", text))
    except ValueError:
        raise PackfsError(f"{name} is a time like 2026-06-01T13:00:00, not '{text}'") from None
    if time.tzinfo is None:
        # Spark does not tell a data source the session's zone, and a guess would lose rows.
        if not options.get("timezone"):
            raise PackfsError(f"{name} needs an offset, such as Z, or the option timeZone")
        time = time.replace(tzinfo=zone_named(options["timezone"]))
    return (time - EPOCH) // timedelta(microseconds=1)


def period_of(given: Mapping[str, str]) -> Period:
    options = {name.lower(): value for name, value in given.items()}
    return Period(bound("modifiedAfter", options), bound("modifiedBefore", options))
