"""Cloche's own failures. A program's failure is a Result, not an exception."""

import errno


class Error(Exception):
    """Cloche could not run the program."""


class ConfigError(Error):
    """An option, argument or tool is wrong. Nothing was run."""


class SandboxError(Error):
    """The host could not provide the sandbox, or the engine was lost."""


class NotDone(Exception):
    """Raised by a tool to promise that its call had no effect, and so is safe to make again."""


class FileError(OSError, ConfigError):
    """A file in the sandbox cannot be read, written or listed. `errno` says why."""

    def __str__(self) -> str:
        return str(self.strerror)


class _FileNotFound(FileError, FileNotFoundError):
    pass


def file_error(number: int, message: str) -> FileError:
    return (_FileNotFound if number == errno.ENOENT else FileError)(number, message)


for _class in (Error, ConfigError, SandboxError, FileError, NotDone):
    _class.__module__ = "cloche"
