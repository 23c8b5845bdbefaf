"""The documents in which a recording keeps what receipts showed."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter

from ..tables.receipts import Receipt, StoredRequest


class ExportDocument(BaseModel):
    """The entries of one export that matter."""

    kind: Literal["export"] = "export"
    name: str
    sha256: str | None  # None for a frame or a database
    read_at: float
    entries: dict[str, list[Receipt]]  # by request key
    settled_keys: list[str]  # the requests that this export made `yes`
    absence_times: list[int] = []  # the `checked_at` of each `no` that absence from this export proved


class DuplicateDocument(BaseModel):
    """A person's statement that a duplicate was reversed at the target, or was intended."""

    kind: Literal["duplicate"] = "duplicate"
    key: str
    resolution: Literal["reversed", "intended"]
    application_count: int  # that the statement covers; a further application opens the duplicate again


type ReceiptDocument = Annotated[ExportDocument | DuplicateDocument, Field(discriminator="kind")]

_DOCUMENTS = TypeAdapter(list[ReceiptDocument])


def parse_receipt_documents(documents: Iterable[Mapping[str, Any]]) -> list[ReceiptDocument]:
    """Validate the JSON `documents` of one recording."""
    return _DOCUMENTS.validate_python(list(documents))


def group_by_request(documents: Iterable[ReceiptDocument]) -> list[StoredRequest]:
    """Return what `documents`, oldest first, keep of each request."""
    requests: dict[str, StoredRequest] = {}
    for document in documents:
        if isinstance(document, DuplicateDocument):
            request = requests.setdefault(document.key, StoredRequest(document.key))
            request.accepted_count, request.resolution = document.application_count, document.resolution
            continue
        for key, reading in document.entries.items():
            requests.setdefault(key, StoredRequest(key)).readings.append(reading)
        for key in document.settled_keys:
            requests[key].settled_at = document.read_at
    return list(requests.values())
