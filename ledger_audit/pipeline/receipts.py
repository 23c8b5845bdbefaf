"""Read and parse the exports that `--receipts` names."""

from typing import Any

from ..config.options import AuditOptions
from ..config.policy import Policy, load_policy
from ..config.receipt_options import RECEIPT_COLUMN_KEYS, RECEIPT_STATUS_KEYS
from ..errors import LedgerError
from ..parsing.receipts.entries import create_receipts_matcher, parse_receipts
from ..sources.reader import SourceSet, read_sources
from ..tables.ledger import Ledger
from ..tables.receipts import Receipts
from .inputs import AuditInputs
from .times import parse_duration


def convert_receipt_options(options: AuditOptions) -> Policy:
    keys = (*RECEIPT_STATUS_KEYS, *RECEIPT_COLUMN_KEYS, "timezone")
    receipts: dict[str, Any] = {key: value for key in keys if (value := getattr(options, f"receipts_{key}"))}
    if options.receipts_lookback is not None:
        receipts["lookback_s"] = parse_duration("--receipts-lookback", options.receipts_lookback)
    try:
        return load_policy([{"receipts": receipts}] if receipts else []).model_copy(update={"names": ()})
    except LedgerError as error:
        error.file = None
        raise


def read_receipts(options: AuditOptions, policy: Policy, ledger: SourceSet) -> SourceSet:
    """Return the tables of `options.receipts`."""
    if not options.receipts:
        return SourceSet([], [], [])
    matcher = create_receipts_matcher(policy.without_mapping())
    return read_sources(options.receipts, matcher, options.read_options._replace(sheet=None, query=None))


def link_receipts(inputs: AuditInputs, ledger: Ledger) -> Receipts | None:
    """Return the typed entries of `inputs.receipt_tables`, linked to the rows of `ledger`."""
    if not inputs.receipt_tables:
        return None
    options = inputs.options
    arguments = (inputs.policy, options.read_options, inputs.zone, inputs.is_zone_declared)
    window = (options.receipts_from, options.receipts_until)
    return parse_receipts(inputs.receipt_tables, ledger, *arguments, *window, inputs.now)
