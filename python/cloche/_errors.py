"""Cloche's own failures. A program's failure is a Result, not an exception."""


class Error(Exception):
    """Cloche could not run the program."""


class ConfigError(Error):
    """An option, argument or tool is wrong. Nothing was run."""


class SandboxError(Error):
    """The host could not provide the sandbox, or the engine was lost."""


for _class in (Error, ConfigError, SandboxError):
    _class.__module__ = "cloche"
