"""The error type for problems that users can fix.

A message names a parameter of the public function in backticks, as `video` or `overwrite=True`,
and another function as `convert(val=0.2)`. The CLI rewrites these as flags.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# What MMEngine, MMDetection and our constructors raise for an invalid setting.
SETTING_ERRORS = (AssertionError, KeyError, TypeError, ValueError)


class InputError(ValueError):
    """An invalid file or argument. The message is one line: the location, the cause and the fix."""


def get_first_line(error: BaseException) -> str:
    """Return the first line of an error's message, or else the name of its type."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def format_names(names: Iterable[str], max_count: int = 5) -> str:
    """Format names for an error message.

    Args:
        names: The names, in order.
        max_count: The maximum number to list.

    Returns:
        The first `max_count` names, quoted, and the count of the rest.
    """
    names = list(names)
    suffix = f" and {len(names) - max_count} more" if len(names) > max_count else ""
    return ", ".join(map(repr, names[:max_count])) + suffix


@contextmanager
def wrap_errors(
    source: object, action: str, error_types: tuple[type[Exception], ...] = SETTING_ERRORS
) -> Iterator[None]:
    """Convert the errors that a user's file can cause to InputError. Others keep their traceback.

    Args:
        source: The file or config that the message names.
        action: What failed, such as "cannot build its model".
        error_types: The types to convert. Pass `(Exception,)` only around a call that runs the
            user's own code or file, and none of mmocc's.
    """
    try:
        yield
    except InputError:
        raise
    except error_types as error:
        raise InputError(f"{source}: {action}: {get_first_line(error)}") from error
