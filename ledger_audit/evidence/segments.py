"""A stream of Arrow rows in the journal, as Parquet segments.

An append merges the segments before it that are not much larger, so a stream of n rows has about log n segments.
"""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from sqlalchemy import Connection, delete, insert, select

from ..storage.schema import SEGMENTS
from .observations import Rows, concatenate_rows


def read_segments(connection: Connection, stream: str, after_id: int = 0) -> list[Rows]:
    """Return the segments of `stream`, oldest first."""
    statement = select(SEGMENTS.c.data).where(SEGMENTS.c.stream == stream, SEGMENTS.c.id > after_id)
    return [
        pq.ParquetFile(pa.BufferReader(data)).read() for data in connection.scalars(statement.order_by(SEGMENTS.c.id))
    ]


def append_segment(connection: Connection, stream: str, rows: Rows) -> None:
    """Append `rows` in the transaction of `connection`."""
    if not (row_count := len(rows)):
        return
    statement = select(SEGMENTS.c.id, SEGMENTS.c.row_count).where(SEGMENTS.c.stream == stream)
    segments = list(connection.execute(statement.order_by(SEGMENTS.c.id)))
    while segments and segments[-1].row_count <= 2 * row_count:
        row_count += segments.pop().row_count
    last_kept_id = segments[-1].id if segments else 0
    rows = concatenate_rows([*read_segments(connection, stream, last_kept_id), rows])
    connection.execute(delete(SEGMENTS).where(SEGMENTS.c.stream == stream, SEGMENTS.c.id > last_kept_id))
    connection.execute(insert(SEGMENTS).values(stream=stream, row_count=row_count, data=_encode_rows(rows)))


def _encode_rows(rows: Rows) -> Any:
    repeated = [name for name in rows.column_names if len(rows[name][:1000].unique()) < 500]
    stream = pa.BufferOutputStream()
    pq.write_table(rows, stream, compression="zstd", use_dictionary=repeated, write_statistics=False)
    return stream.getvalue().to_pybytes()
