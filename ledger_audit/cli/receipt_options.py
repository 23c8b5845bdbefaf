"""The `--receipts` options of the commands."""

from typing import Any

import click

from ..config.receipt_options import RECEIPT_COLUMN_KEYS, RECEIPT_STATUS_KEYS


def create_receipt_options() -> list[Any]:
    """Return a decorator for each option."""
    return [
        click.option("--receipts", multiple=True, metavar="SOURCE"),
        *(click.option(f"--receipts-{key}", multiple=True, metavar="STATUS") for key in RECEIPT_STATUS_KEYS),
        *(click.option(f"--receipts-{key}", multiple=True, metavar="COLUMN") for key in RECEIPT_COLUMN_KEYS),
        click.option("--receipts-from", metavar="TIME"),
        click.option("--receipts-until", metavar="TIME"),
        click.option("--receipts-count", metavar="N"),
        click.option("--receipts-delay", metavar="DURATION"),
        click.option("--receipts-lookback", metavar="DURATION"),
        click.option("--receipts-timezone", metavar="ZONE"),
    ]
