"""What every page shares: its frame, style sheet, themes, tooltips and charts."""

from .offline import write_offline

__all__ = ["write_offline"]
