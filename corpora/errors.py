"""The one exception that means "the user can fix this"."""


class InputError(ValueError):
    """Bad input. Commands print the message, without a traceback, and exit with status 2."""
