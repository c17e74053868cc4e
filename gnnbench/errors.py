"""Errors that reach the user as one message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input, found before any training. The message names the cause and the fix. Exit code 2."""


class MissingDataError(InputError):
    """A data set's files are neither on disk nor downloadable."""


class ModelError(Exception):
    """A user's model cannot be run. Its results fail with this message, and the other models go on."""


class StorageError(OSError):
    """The output folder stopped taking writes. Exit code 1."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """Make the error for a name that is not among `known`. It suggests the nearest one, if any is near."""
    choices = sorted(known)
    near = get_close_matches(str(name).lower(), choices, n=1)
    hint = f"Did you mean '{near[0]}'?" if near else f"Choose from: {', '.join(choices)}."
    return InputError(f"Unknown {kind} '{name}'. {hint}")
