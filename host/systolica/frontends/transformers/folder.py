"""A model's files: in a folder, or on the Hugging Face Hub, from where each comes as it is read."""

import json
from pathlib import Path
from typing import Any

from systolica_hw.spec.errors import InputError
from systolica_hw.support.extras import require_extra
from systolica_hw.support.files import as_path, read_file

__all__ = ["Folder", "require_packages"]


def require_packages(*modules: str) -> None:
    """Raise unless some of the `transformers` extra's packages are installed."""
    require_extra("a Hugging Face model", "transformers", *modules)


class Folder:
    """That of `hf:NAME_OR_FOLDER`. A folder that exists wins over the Hub's model of that name."""

    def __init__(self, name: str) -> None:
        self._name = name.partition(":")[2].strip()
        if not self._name:
            raise InputError("give a model's name or its folder after the colon")
        try:
            path = as_path(self._name).expanduser()
            self._path = path.resolve() if path.is_dir() else None
            if path.is_file():
                raise InputError("it is a file: give the folder that holds config.json")
        except (OSError, RuntimeError) as error:
            raise InputError(f"there is no such folder: {error}") from None
        if not self._path and (path.is_absolute() or self._name[0] == "." or path.parts[2:]):
            raise InputError("there is no such folder")

    def find(self, name: str) -> Path | None:
        """Where a file is, if the model has it."""
        if Path(name).name != name:
            raise InputError(f"it names the file {name!r}, which is not in its folder")
        if self._path:
            return path if (path := self._path / name).exists() else None
        return self._download(name)

    def file(self, name: str) -> Path:
        """Where a file is that the model must have."""
        if not (path := self.find(name)):
            raise InputError(f"it has no {name}")
        return path

    def json(self, name: str) -> dict[str, Any]:
        """The object in such a file."""
        data = read_file(self.file(name))
        try:
            found = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name} is not JSON: {error}") from None
        if not isinstance(found, dict):
            raise InputError(f"{name} must hold a JSON object")
        return found

    def _download(self, name: str) -> Path | None:
        require_packages("huggingface_hub")
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        try:
            return Path(hf_hub_download(self._name, name))
        except errors.LocalEntryNotFoundError as error:
            # The cache also notes which files a model lacks, such as the one that shards replace.
            if try_to_load_from_cache(self._name, name) is not None:
                return None
            # A mirror may answer with a plain 404, which the client takes for a failure.
            cause = error.__cause__
            if isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code == 404:
                return None
            reason = str(cause or "offline mode is on").strip().splitlines()[0]
            raise InputError(
                f"{name} is not in the cache, and the Hugging Face Hub did not give it "
                f"({reason}): check the network, or give a folder"
            ) from None
        except errors.EntryNotFoundError:
            return None
        except errors.GatedRepoError:
            raise InputError(
                "its publisher gates it: accept the terms on the Hub, and run `hf auth login`"
            ) from None
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            raise InputError("there is no such folder, and no such model on the Hub") from None
        except Exception as error:
            # The errors of the Hub's HTTP client differ from one of its versions to the next.
            raise InputError(f"cannot download {name}: {error}") from error
