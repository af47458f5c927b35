"""What imgkit raises and warns."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class ImgkitError(Exception):
    """A problem with the user's data or files. The message is one line: file, cause and remedy."""


class UsageError(ImgkitError, ValueError):
    """An argument that cannot work, alone or with this cube."""


class ImgkitWarning(UserWarning):
    """Metadata that had to be ignored or dropped. The samples are not affected."""


def warn(message: str) -> None:
    warnings.warn(message, ImgkitWarning, stacklevel=2)


@contextmanager
def damage_reported(name: str) -> Iterator[None]:
    """Decoding libraries raise nearly any exception on a damaged file."""
    try:
        yield
    except (ImgkitError, MemoryError, Warning):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise ImgkitError(
                f"{error.filename or name}: {error.strerror.lower()}; check the path and its permissions"
            ) from error
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise ImgkitError(f"{name}: damaged, truncated or not supported ({cause}); copy or export it again") from error
