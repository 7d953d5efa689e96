"""The root of every error that Systolica raises."""

__all__ = ["ConfigError", "Error", "InputError", "MissingExtraError", "ToolError"]


class Error(Exception):
    """Base of every error that Systolica raises."""


class InputError(Error, ValueError):
    """What the caller supplied cannot be used. Nothing was run."""


class ConfigError(InputError):
    """A configuration key is unknown, or its value is not allowed."""


class MissingExtraError(InputError):
    """A feature needs packages that an extra of this distribution installs."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(feature, extra)

    def __str__(self) -> str:
        feature, extra = self.args
        return (
            f"{feature} needs the {extra} extra: in Systolica's folder, "
            f'run pip install ".[{extra}]"'
        )


class ToolError(Error):
    """A tool failed, as when a simulator cannot build a design."""
