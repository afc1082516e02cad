"""The exceptions that survacc raises.

polars rebuilds an exception from its message when a lazy query fails, so they hold nothing else.
"""


class InputError(ValueError):
    """The data or the arguments cannot be used. The message gives the cause and the remedy."""


class FitError(InputError):
    """A model has no finite or unique fit to these data. The message names the term or cause."""


class RowError(InputError):
    """Some rows hold values that cannot be used. Under `by=`, the message gains their group."""
