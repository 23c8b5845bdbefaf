"""The journal's table of named values."""

from sqlalchemy import Connection, delete, insert, select

from .schema import SETTINGS


def read_setting(connection: Connection, name: str) -> str | None:
    """Return the setting `name`, or None if the journal has none."""
    value: str | None = connection.scalar(select(SETTINGS.c.value).where(SETTINGS.c.name == name))
    return value


def write_setting(connection: Connection, name: str, value: str) -> None:
    """Replace the setting `name` in the transaction of `connection`."""
    connection.execute(delete(SETTINGS).where(SETTINGS.c.name == name))
    connection.execute(insert(SETTINGS).values(name=name, value=value))
