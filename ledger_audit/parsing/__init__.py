"""`RawTable` to `Ledger`."""
