"""`check --notify`: send what is new to chat, mail or a webhook, and remember in the journal what was sent."""
