"""Gives a step on another library's arrays that library's own meaning.

The library's real arrays stay real in the function, and the hooks bring their steps to its dialect.
What that cannot record runs in the library.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from warpfold.fusing import running
from warpfold.fusing.effects import name_of
from warpfold.fusing.session import Refusal, Session
from warpfold.fusing.standins import LAZY, Keywords, Method
from warpfold.fusing.step import is_own


class Dialect:
    """The base of all dialects. It leaves every step to the library, which suits JAX."""

    #: Among the operands of a step, the dialect of the highest rank takes it.
    rank = 0
    #: The advice for a step that it leaves to the library.
    remedy = "If this is NumPy code, use fuse(as_numpy=True)."

    def owns(self, kind: type) -> bool:
        """Whether it takes the steps on objects of this class, which is one of its library's."""
        return True

    def apply(
        self, session: Session, function: Any, args: Sequence[Any], keywords: Keywords
    ) -> Any:
        """Records or runs a step that has one of its objects, real or pending, as an operand."""
        return self.in_library(session, function, args, keywords)

    def attribute(self, session: Session, holder: Any, name: str) -> Any:
        """An attribute of one of its objects, real or pending. A method is not called yet."""
        return getattr(holder, name)

    def store_attribute(self, session: Session, holder: Any, name: str, value: Any) -> None:
        session.call_unknown(setattr, (holder, name, value))

    def contains(self, session: Session, holder: Any, value: Any) -> Any:
        if type(holder) in LAZY:
            return value in holder
        return session.call_unknown(operator.contains, (holder, value))

    def resolved(self, function: Any, follow: Callable[[Any], Any]) -> Any:
        """What to call for one of the library's callables. None if nothing is known of it.

        `follow` gives the copy of a Python function that runs with the hooks.
        """
        return None

    def for_rehearsal(self, argument: Any) -> Any:
        """What `explain` passes for an argument, so that the caller's own is not written."""
        return argument

    def is_pure(self, value: Any) -> bool:
        """Whether it is one of the library's constants, or a function that has no effects."""
        return False

    def in_library(
        self,
        session: Session,
        function: Any,
        args: Sequence[Any],
        keywords: Keywords,
        refusal: Refusal | None = None,
        *,
        is_harmless: bool = False,
    ) -> Any:
        """Runs a step on real arrays. Unless it `is_harmless`, it may write to any."""
        if is_own(function):
            return session.in_library(function, args, keywords, None, is_harmless=True)
        function = self.or_as_numpy(function, args, keywords)
        what = f"{name_of(function).strip('_')} of another library's array"
        refusal = refusal or (what, self.remedy)
        return session.in_library(function, args, keywords, refusal, is_harmless=is_harmless)

    def or_as_numpy(self, function: Any, args: Sequence[Any], keywords: Keywords) -> Any:
        """The function to run on real arrays, with a retry by NumPy's rules if it may need one."""
        is_numpys = self.is_numpy_spelling(function, args, keywords)
        return _OrAsNumpy(function) if is_numpys else function

    def after_error(
        self,
        session: Session,
        function: Any,
        args: Sequence[Any],
        keywords: Keywords,
        refusal: Refusal,
    ) -> Any:
        """Runs a step that raised on stand-ins. It counts as refused only if the library takes it.

        So under `strict` too, the library's own errors stay, and NumPy's spellings compile.
        """
        step = _OrAsNumpy(function, may_retry=self.is_numpy_spelling(function, args, keywords))
        result = session.in_library(step, args, keywords, None, is_harmless=False)
        if not step.was_refused:
            session.note(refusal)
        return result

    def is_numpy_spelling(self, function: Any, args: Sequence[Any], keywords: Keywords) -> bool:
        """Whether the step keeps NumPy's meaning if the library refuses it."""
        if type(function) is Method:
            return not hasattr(args[0].__class__, function.name)
        is_numpys = type(getattr(function, "__self__", function)) in (np.ufunc, type(np.sum))
        return is_numpys and "out" not in keywords


class _OrAsNumpy:
    """Calls a function, and then by NumPy's rules if the arrays' library refuses it."""

    def __init__(self, function: Any, *, may_retry: bool = True) -> None:
        self._function, self.__name__ = function, name_of(function)
        self._may_retry, self.was_refused = may_retry, False

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        try:
            return self._function(*args, **keywords)
        except (AttributeError, NotImplementedError, TypeError, ValueError) as refusal:
            if not self._may_retry:
                raise
            function, self.was_refused = self._function, True
            session = running.new_session(function, args, keywords, is_strict=True, as_numpy=True)
            try:
                return running.run(session, function, args, keywords)
            except Exception:
                raise refusal from None
