"""What keeps a request with a send verdict from being due."""

from enum import IntFlag, auto


class Blocker(IntFlag):
    """A clerical error in the recorded decision. The request keeps its verdict, but is not due."""

    WRONG_WAIT = auto()
    WRONG_STATE = auto()

    def list_slugs(self) -> list[str]:
        return [str(member.name).lower().replace("_", "-") for member in self]
