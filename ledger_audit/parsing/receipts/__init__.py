"""The tables of a target's export to typed `Receipts`."""
