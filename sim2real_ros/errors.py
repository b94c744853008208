"""Errors whose message is written for the user. Commands and nodes print them without a traceback."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class Sim2RealError(Exception):
    """A fault in the user's input or set-up."""


class InputError(Sim2RealError, ValueError):
    """A file, argument or setting cannot be used."""


class FrameError(InputError):
    """One frame cannot be used. A live node skips it and counts it under `cause`."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(cause, message)
        self.cause = cause

    def __str__(self) -> str:
        return str(self.args[1])


class BundleError(Sim2RealError):
    """A model bundle is missing, damaged or of the wrong kind."""


class BackendError(Sim2RealError):
    """A back end cannot run on this machine."""


def explain(error: ValidationError) -> str:
    """Pydantic's findings on one line."""
    findings = []
    for finding in error.errors():
        place, message = ".".join(map(str, finding["loc"])), finding["msg"].removeprefix("Value error, ")
        given = f" (got {finding['input']!r})" if place and isinstance(finding["input"], str | int | float) else ""
        findings.append(f"{place}: {message}{given}" if place else message)
    return "; ".join(findings)
