"""Facts about keys, the journal's append-only store of them, and readers of the released formats."""
