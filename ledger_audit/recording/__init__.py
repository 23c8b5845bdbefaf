"""Record facts in a ledger: plan the cell changes, validate them by an audit in memory, and write them."""

from .instruction import Instruction
from .plan import CellChange, Plan
from .recorder import get_user, record_instruction
from .versions import get_request_versions

__all__ = ["CellChange", "Instruction", "Plan", "get_request_versions", "get_user", "record_instruction"]
