"""One attempt as a `with` block."""

import time
from types import TracebackType

from .attempt import Attempt, enter_attempt, exit_attempt
from .claim import Claim
from .drivers import (
    VerifyFunction,
    advance_steps,
    advance_steps_async,
    check_synchronous,
    drive_steps,
    drive_steps_async,
)
from .loop import run_request
from .results import Status
from .steps import Reply, Send


class AttemptContext:
    """The context manager that `Journal.attempt` returns."""

    def __init__(self, claim: Claim, verify: VerifyFunction | None) -> None:
        self._claim, self._verify = claim, verify

    def __enter__(self) -> Attempt:
        check_synchronous(verify=self._verify)
        self._steps = run_request(self._claim, is_single_attempt=True)
        return self._enter_attempt(drive_steps(self._steps, None, self._verify, time.sleep))

    def __exit__(self, error_type: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        exit_attempt(self._attempt, error)
        advance_steps(self._steps, Reply(error=error))

    async def __aenter__(self) -> Attempt:
        self._steps = run_request(self._claim, is_single_attempt=True)
        return self._enter_attempt(await drive_steps_async(self._claim, self._steps, None, self._verify, time.sleep))

    async def __aexit__(self, error_type: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        exit_attempt(self._attempt, error)
        await advance_steps_async(self._claim, self._steps, Reply(error=error))

    def _enter_attempt(self, step: Status | Send) -> Attempt:
        if isinstance(step, Status):
            raise self._claim.create_blocked_error(step)
        self._attempt = step.attempt
        enter_attempt(step.attempt)
        return step.attempt
