"""The review app: the review page with controls, served on loopback."""
