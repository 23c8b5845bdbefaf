"""Overlap the encoding of large outputs with their compression and writing."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor


def encode_batches(encode_batch: Callable[[int], bytes], starts: range) -> Iterator[bytes]:
    """Yield `encode_batch(start)` for each of `starts` in order, while two threads encode the next batches."""
    if len(starts) <= 1:
        yield from map(encode_batch, starts)
        return
    with ThreadPoolExecutor(2) as pool:
        yield from pool.map(encode_batch, starts, buffersize=2)
