"""The decorator that `Journal.once` returns, and the restoring of a stored value to its annotated type."""

import inspect
from annotationlib import Format, get_annotations
from collections.abc import Awaitable, Callable, Coroutine
from functools import cache, wraps
from types import SimpleNamespace
from typing import Any, Literal, get_args, get_origin, get_type_hints, overload

from pydantic import TypeAdapter, ValidationError

from .claim import Claim
from .drivers import SendFunction
from .results import DONE, Applied

type PlainResult = Applied[None] | str | Literal[True] | None


class OnceDecorator:
    """Turns a function that returns `Applied[T]` into one that returns `T`, and applies each key once."""

    def __init__(
        self,
        create_claim: Callable[..., Claim],
        run: Callable[[Claim, SendFunction], None],
        run_async: Callable[[Claim, SendFunction], Awaitable[None]],
        check_synchronous: Callable[[], None],
    ) -> None:
        self._create_claim, self._run, self._run_async = create_claim, run, run_async
        self._check_synchronous = check_synchronous

    @overload
    def __call__[**P](
        self, function: Callable[P, Coroutine[Any, Any, PlainResult]]
    ) -> Callable[P, Coroutine[Any, Any, str | None]]: ...
    @overload
    def __call__[**P, T](
        self, function: Callable[P, Coroutine[Any, Any, Applied[T]]]
    ) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def __call__[**P](self, function: Callable[P, PlainResult]) -> Callable[P, str | None]: ...
    @overload
    def __call__[**P, T](self, function: Callable[P, Applied[T]]) -> Callable[P, T]: ...
    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"function must not be a generator, got {function!r}")
        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        # The annotation can name a class that is defined after the function.
        get_adapter = cache(lambda: _create_adapter(function))

        def prepare_call(*arguments: Any, **options: Any) -> tuple[Claim, TypeAdapter[Any] | None]:
            bound = signature.bind(*arguments, **options)  # a wrong call must not become an unknown outcome
            bound.apply_defaults()
            return self._create_claim(*bound.args, **bound.kwargs), get_adapter()

        @wraps(function)
        def call_once(*arguments: Any, **options: Any) -> Any:
            claim, adapter = prepare_call(*arguments, **options)
            self._run(claim, lambda _: function(*arguments, **options))
            return _restore_value(claim, adapter)

        @wraps(function)
        async def call_once_async(*arguments: Any, **options: Any) -> Any:
            claim, adapter = prepare_call(*arguments, **options)
            await self._run_async(claim, lambda _: function(*arguments, **options))
            return _restore_value(claim, adapter)

        if inspect.iscoroutinefunction(function):
            return call_once_async
        self._check_synchronous()
        return call_once


def _create_adapter(function: Callable[..., Any]) -> TypeAdapter[Any] | None:
    """Return the validator of `T` if `function` is annotated to return `Applied[T]`."""
    annotation = get_annotations(function, format=Format.FORWARDREF).get("return")
    # Only the return annotation is resolved: a parameter's type may be imported for type checkers alone.
    holder = SimpleNamespace(__annotations__={"return": annotation})
    hint = get_type_hints(holder, getattr(inspect.unwrap(function), "__globals__", {}), include_extras=True)["return"]
    if get_origin(hint) is not Applied or (value_type := get_args(hint)[0]) in (None, type(None)):
        return None
    return TypeAdapter(value_type)


def _restore_value(claim: Claim, adapter: TypeAdapter[Any] | None) -> Any:
    if adapter is None or claim.unstored_value is not None:
        return claim.get_value()
    try:
        return adapter.validate_json(claim.get_last_value("value") or "null", by_alias=False, by_name=True)
    except ValidationError as cause:
        error = claim.create_blocked_error(DONE)
        error.add_note("The journal has no value of the annotated type for this request.")
        raise error from cause
