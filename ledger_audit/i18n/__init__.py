"""Message catalogs, the public error type and text decoding."""
