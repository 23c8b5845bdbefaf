"""What the target's receipts establish about each request."""
