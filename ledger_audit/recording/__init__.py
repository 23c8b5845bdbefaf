"""Record facts in a ledger: plan the cell changes, validate them by an audit in memory, and write them."""

from .instruction import Instruction
from .plan import CellChange, Plan
from .planner import get_request_versions
from .recorder import record_instruction

__all__ = ["CellChange", "Instruction", "Plan", "get_request_versions", "record_instruction"]
