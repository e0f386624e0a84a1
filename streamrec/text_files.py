"""Reads the small text files that users write by hand, such as settings and lists of ids."""

from pathlib import Path

from streamrec.errors import InputError


def read_text(path: Path, name: str = "") -> str:
    """A file's UTF-8 text, less any byte order mark. Errors call it `name`, or by its path."""
    name = name or str(path)
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
