"""`Ledger` to decisions and findings."""
