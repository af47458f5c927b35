"""What imgkit raises and warns."""

import warnings


class ImgkitError(Exception):
    """A problem with the user's data or files. The message is one line: file, cause and remedy."""


class UsageError(ImgkitError, ValueError):
    """An argument that cannot work, alone or with this cube."""


class ImgkitWarning(UserWarning):
    """Metadata that had to be ignored or dropped. The samples are not affected."""


def warn(message: str) -> None:
    warnings.warn(message, ImgkitWarning, stacklevel=2)
