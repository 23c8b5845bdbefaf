"""`encode_batches` is defined in `tables`."""

from ..tables.batches import encode_batches

__all__ = ["encode_batches"]
