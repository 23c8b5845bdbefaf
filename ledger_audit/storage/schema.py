"""The journal's tables. Every later release must open a journal of this version: add a version, never edit one."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text, UniqueConstraint

SCHEMA_VERSION = 2
# Version 2 adds tables to version 1, so both can be read alike. A writer upgrades the journal when it opens it.
READABLE_VERSIONS = ("1", "2")
METADATA = MetaData()
# SQLite generates a primary key only for the type INTEGER.
_ID_TYPE = BigInteger().with_variant(Integer, "sqlite")

# `schema_version`, and `policy:HASH` for each policy that a worker has used.
SETTINGS = Table(
    "ledger_audit_settings",
    METADATA,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

# Values are stored as a ledger spells them; times are ISO 8601 in UTC.
LEDGER_COLUMNS = (
    *("run_id", "request_key", "result_at", "attempts", "max_attempts", "error", "applied", "base_wait_s", "state"),
    *("workflow", "error_class", "retry_after", "first_sent_at", "checked_at", "next_run_at", "deadline"),
    *("result_id", "payload_hash", "next_wait_s", "owner", "note", "approval"),
)

# Append-only. `sequence` numbers the rows of one `request_key`, so an append that is based on a stale read fails.
ROWS = Table(
    "ledger_audit_rows",
    METADATA,
    Column("id", _ID_TYPE, primary_key=True),
    Column("normalized_key", Text, nullable=False),
    Column("sequence", Integer, nullable=False),
    Column("timeout_s", Double),  # on a start row: the longest that the attempt can take
    Column("policy_hash", Text),  # the policy of the worker that wrote the row
    Column("recorded_by", Text),  # the user who recorded the row; null if a worker wrote it
    Column("retracted_id", BigInteger),  # if set, the row has no cells and cancels the row with this `id`
    *(Column(name, Text) for name in LEDGER_COLUMNS),
    UniqueConstraint("request_key", "sequence", name="ledger_audit_rows_sequence"),
    Index("ledger_audit_rows_key", "normalized_key"),
)

# Since version 2: the JSON of `Applied.value`, for the row with this key and `sequence`. No audit reads it.
VALUES = Table(
    "ledger_audit_values",
    METADATA,
    Column("request_key", Text, primary_key=True),
    Column("sequence", Integer, primary_key=True),
    Column("value", Text, nullable=False),
    sqlite_with_rowid=False,
)

# Since version 2: an index of the keys that are lists or are damaged. `key_aliases` defines the aliases.
KEY_ALIASES = Table(
    "ledger_audit_key_aliases",
    METADATA,
    Column("alias", Text, nullable=False, index=True),
    Column("request_key", Text, nullable=False),
)

# Append-only. `evidence.events` defines the JSON in `document`.
RECORDINGS = Table(
    "ledger_audit_recordings",
    METADATA,
    Column("id", _ID_TYPE, primary_key=True),
    Column("document", Text, nullable=False),
)

# Since version 2: the row versions of a tracked ledger, as Parquet. `evidence.segments` merges them, and drops none.
SEGMENTS = Table(
    "ledger_audit_segments",
    METADATA,
    Column("id", _ID_TYPE, primary_key=True),
    Column("stream", Text, nullable=False),
    Column("row_count", BigInteger, nullable=False),
    Column("data", LargeBinary, nullable=False),
)
