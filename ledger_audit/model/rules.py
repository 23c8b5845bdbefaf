"""The declaration of each rule."""

from typing import NamedTuple


class Rule(NamedTuple):
    """`needs` lists the columns without which the rule cannot run; "a|b" means either will do."""

    slug: str
    group: str
    needs: tuple[str, ...] = ()

    @property
    def severity(self) -> str:
        return "warning" if self.group == "warning" else "error"


RULES = {
    rule.slug: rule
    for rule in (
        Rule("missing-value", "evidence"),
        Rule("bad-value", "evidence"),
        Rule("negative-attempts", "evidence"),
        Rule("over-limit", "evidence", ("max_attempts",)),
        Rule("result-without-attempt", "evidence", ("error|applied",)),
        Rule("key-changed", "evidence", ("run_id", "request_key")),
        Rule("payload-changed", "evidence", ("payload_hash",)),
        Rule("key-conflict", "evidence"),
        Rule("damaged-input", "evidence"),
        Rule("wait-at-limit", "decision", ("max_attempts", "next_wait_s|next_run_at")),
        Rule("unsafe-retry", "decision", ("next_wait_s|next_run_at|state",)),
        Rule("wrong-wait", "decision", ("next_wait_s|next_run_at", "next_wait_s|result_at")),
        Rule("wrong-state", "decision", ("state",)),
        Rule("counter-reset", "history"),
        Rule("sent-after-done", "history", ("error|applied",)),
        Rule("sent-unconfirmed", "history"),
        Rule("sent-after-stop", "history", ("error|deadline",)),
        Rule("sent-too-early", "history", ("result_at", "base_wait_s|retry_after")),
        Rule("duplicate-receipt", "receipt"),
        Rule("contradicted-outcome", "receipt"),
        Rule("missing-receipt", "receipt"),
        Rule("amount-mismatch", "receipt"),
        Rule("unconfirmed-outcome", "warning"),
        Rule("unknown-error", "warning", ("error",)),
        Rule("limit-raised", "warning", ("max_attempts",)),
        Rule("future-time", "warning", ("result_at",)),
        Rule("weak-key", "warning"),
        Rule("secret-in-cell", "warning"),
        Rule("retry-burst", "warning", ("result_at",)),
        Rule("missing-column", "warning"),
        Rule("unused-workflow", "warning"),
    )
}
