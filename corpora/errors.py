"""These exceptions stand for the failures that a command explains in one line."""


class InputError(ValueError):
    """The input is bad. Commands print the message, without a traceback, and exit with status 2."""


class CommandFailed(Exception):
    """A command cannot go on, though its input is sound. It exits with status 1."""
