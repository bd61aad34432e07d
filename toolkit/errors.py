"""The one error that users are meant to see."""


class RecokitError(ValueError):
    """Bad input, options or files. The message is one line that names the cause and the fix."""
