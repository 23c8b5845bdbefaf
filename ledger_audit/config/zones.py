"""Time zones by name."""

from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from ..errors import LedgerError
from ..model.aliases import find_closest_match


def find_zone(name: str | None) -> tzinfo:
    """Return the time zone `name`, or the system's if `name` is None."""
    try:
        if name is None:
            from tzlocal import get_localzone

            return get_localzone()
        if name[:1] in ("+", "-"):
            return datetime.strptime(name, "%z").tzinfo or UTC
        return ZoneInfo("Asia/Seoul" if name == "KST" else name)
    except KeyError, ValueError, OSError:
        if name is None:
            raise LedgerError("no_local_zone") from None
        raise LedgerError("unknown_zone", name=name, nearest=find_closest_match(name, available_timezones())) from None
