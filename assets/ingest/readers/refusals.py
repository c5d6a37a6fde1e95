"""The ways in which reading declines a cell, a record or a file."""

import errno

MACHINE_FAULTS = (
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EFBIG,
    errno.EIO,
    errno.EMFILE,
    errno.ENFILE,
    errno.ENOMEM,
    errno.ESTALE,
)


class Unreadable(Exception):
    """It cannot be read, and is set aside. The message never quotes the input, which may name someone."""


class NeedsSetting(Exception):
    """A file is ambiguous. Setting it aside would bias the cohort, so the run stops."""


class OtherKind(Exception):
    """A recognised object that is not what the feed holds. It is passed over, outside the rejection limit."""


def problem_of(error: Exception) -> str:
    """Why a file is unreadable. The machine's own faults are raised again, or they would be cached as the file's."""
    if isinstance(error, MemoryError | ImportError) or getattr(error, "errno", None) in MACHINE_FAULTS:
        raise error
    if isinstance(error, Unreadable):
        return str(error)
    if isinstance(error, PermissionError):
        return "the file may not be read by this user; mend its permissions"
    if isinstance(error, UnicodeError):
        return "the text is not UTF-8, UTF-16 or Windows-1252 throughout; save the file as UTF-8"
    # Not the library's own words, which may quote the file.
    return "the file is damaged or cut short; copy it again, or export it again"
