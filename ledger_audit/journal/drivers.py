"""Run the steps of one request, in a thread or in an event loop."""

import asyncio
import inspect
import time
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from ..errors import LedgerError
from .attempt import Attempt, enter_attempt, exit_attempt
from .claim import Claim
from .errors import NotSentError
from .results import Status
from .steps import Append, Evaluate, Reply, Send, Steps, Verify, Wait

type SendFunction = Callable[[Attempt], Any]
type VerifyFunction = Callable[[str], Any]
type Sleep = Callable[[float], Any]


def check_synchronous(**functions: object) -> None:
    """Raise `TypeError` unless each of `functions` is a plain function. Only `send` is required."""
    for parameter, function in functions.items():
        if (parameter == "send" or function is not None) and (
            not callable(function) or inspect.iscoroutinefunction(function)
        ):
            raise TypeError(f"{parameter} must be a synchronous function, got {function!r}; async code uses run_async")


def advance_steps(steps: Steps[Status], reply: object = None) -> Send | Verify | Wait | Status:
    """Resume `steps` with `reply`, and do the journal's own work. Return the caller's next step, or the status."""
    try:
        while True:
            step, reply = steps.send(reply), None
            if isinstance(step, Append):
                try:
                    step.session.append_rows([step.row])
                except LedgerError as error:
                    reply = error
            elif isinstance(step, Evaluate):
                from .evaluation import evaluate_requests  # a new or done key needs no NumPy

                (reply,) = evaluate_requests([step])
            elif not isinstance(step, Wait) or step.seconds:
                return step
    except StopIteration as stop:
        status: Status = stop.value
        return status
    except BaseException:
        steps.close()
        raise


def call_send(send: SendFunction, attempt: Attempt) -> Reply:
    """Call `send` with `attempt` as the current one."""
    enter_attempt(attempt)
    try:
        reply = Reply(send(attempt))
    except BaseException as error:
        reply = Reply(error=error)
    exit_attempt(attempt, reply.error)
    return reply


def call_verify(verify: VerifyFunction | None, key: str) -> Reply:
    """Call `verify`, which the retry loop asks for only if there is one."""
    assert verify is not None
    try:
        return Reply(verify(key))
    except BaseException as error:
        return Reply(error=error)


def drive_steps(
    steps: Steps[Status], send: SendFunction | None, verify: VerifyFunction | None, sleep: Sleep
) -> Status | Send:
    """Run `steps` to their end. Without `send`, stop at the first `Send` and return it."""
    reply = None
    try:
        while not isinstance(step := advance_steps(steps, reply), Status):
            if isinstance(step, Wait):
                reply = None
                (time.sleep if step.is_poll else sleep)(step.seconds)
            elif isinstance(step, Verify):
                reply = call_verify(verify, step.key)
            elif send is not None:
                reply = call_send(send, step.attempt)
            else:
                break
    except BaseException:
        steps.close()
        raise
    return step


async def drive_steps_async(
    claim: Claim, steps: Steps[Status], send: SendFunction | None, verify: VerifyFunction | None, sleep: Sleep
) -> Status | Send:
    """Like `drive_steps`, for coroutines. The database and a synchronous `verify` are called in a thread."""
    reply = None
    while not isinstance(step := await advance_steps_async(claim, steps, reply), Status):
        if isinstance(step, Wait):
            reply = None
            await _resolve_value((asyncio.sleep if step.is_poll or sleep is time.sleep else sleep)(step.seconds))
        elif isinstance(step, Verify):
            reply = await _verify_async(verify, step.key)
        elif send is not None:
            reply = await _send_async(send, step.attempt)
        else:
            break
    return step


async def advance_steps_async(claim: Claim, steps: Steps[Status], reply: object) -> Send | Verify | Wait | Status:
    """Call `advance_steps` in a thread. If the task is cancelled meanwhile, end `steps` before it is raised."""
    loop, cancellation = asyncio.get_running_loop(), None
    while True:
        future = loop.run_in_executor(None, copy_context().run, advance_steps, steps, reply)
        while not future.done():  # the thread cannot be interrupted, and may still start an attempt
            try:
                await asyncio.wait([future])
            except asyncio.CancelledError as error:
                cancellation = error
                claim.halt()
        if not cancellation:
            return future.result()
        if future.exception() or isinstance(step := future.result(), Status):
            raise cancellation
        reply = Reply(error=NotSentError("cancelled before the send") if isinstance(step, Send) else cancellation)


async def _send_async(send: SendFunction, attempt: Attempt) -> Reply:
    enter_attempt(attempt)
    try:
        reply = Reply(await _resolve_value(send(attempt)))
    except GeneratorExit:  # the event loop is gone, so the attempt stays open
        raise
    except BaseException as error:
        reply = Reply(error=error)
    exit_attempt(attempt, reply.error)
    return reply


async def _verify_async(verify: VerifyFunction | None, key: str) -> Reply:
    assert verify is not None
    try:
        answer = verify(key) if inspect.iscoroutinefunction(verify) else await asyncio.to_thread(verify, key)
        return Reply(await _resolve_value(answer))
    except (Exception, asyncio.CancelledError) as error:
        return Reply(error=error)


async def _resolve_value(value: object) -> object:
    return await value if inspect.isawaitable(value) else value
