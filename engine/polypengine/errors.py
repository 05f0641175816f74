"""The errors that a user can act on. Anything else that is raised is a bug."""

from os import PathLike


class UserError(Exception):
    """Something that the user can put right. Its text is one line that names the cause."""


class InputError(UserError):
    """A file or folder that cannot be used."""

    def __init__(self, path: str | PathLike[str], cause: str) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause

    def __str__(self) -> str:
        return " ".join(f"{self.path}: {self.cause}".splitlines())


def describe(error: BaseException) -> str:
    """One line about ``error``, with the file's name where the system gave one."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return (str(error).strip() or type(error).__name__).splitlines()[0]
