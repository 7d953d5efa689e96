"""Text from users' files, as it may be shown."""

__all__ = ["printable"]

_JOINERS = "\u200c\u200d"  # These are invisible, yet part of Persian words and of emoji.


def printable(text: str) -> str:
    """On one line, and without control characters."""
    kept = (each for each in " ".join(text.split()) if each.isprintable() or each in _JOINERS)
    return "".join(kept).strip(f" {_JOINERS}")
