"""One exception stands for every failure that the user can fix."""


class InputError(ValueError):
    """The input is bad. Commands print the message, without a traceback, and exit with status 2."""
