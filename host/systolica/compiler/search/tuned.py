"""The user's cache of schedules that were measured to be the best. Any of it may be deleted."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory

from systolica_hw.spec.config import FEATURE_KEYS, Config
from systolica_hw.spec.errors import InputError
from systolica_hw.spec.memory_model import MemoryModel
from systolica_hw.support.cache import cache_root, digest
from systolica_hw.support.files import check_writable, make_folder, replacing

from ...errors import naming
from ..schedule import Operator, Schedule
from ..schedule.neighbours import ALONE, Neighbours

__all__ = ["Tuned", "borrowing_tuned", "export_tuned", "import_tuned", "tuned_id"]

_VERSION = 1
"""Of the folder's layout and keys. Entries that a release wrote must still be found."""

_borrowed: ContextVar[Path | None] = ContextVar("borrowed", default=None)


def _folder() -> Path:
    return _borrowed.get() or cache_root() / "schedules" / f"v{_VERSION}"


def export_tuned() -> dict[str, bytes]:
    """Every entry, for another computer."""
    entries = {}
    for path in _folder().glob("*.json"):
        with suppress(OSError):
            entries[path.name] = path.read_bytes()
    return entries


def tuned_id() -> str:
    """It changes with any entry. Whatever remembers a compilation has it in its key."""
    return digest(sorted(export_tuned().items()))


def import_tuned(entries: Mapping[str, bytes]) -> None:
    """Keep entries that another computer exported."""
    for name, data in entries.items():
        make_folder(_folder())
        with replacing(_folder() / Path(name).name) as file:
            file.write(data)


@contextmanager
def borrowing_tuned(entries: Mapping[str, bytes]) -> Iterator[None]:
    """Use another computer's entries in place of this one's, which stay as they are."""
    with TemporaryDirectory(prefix="systolica-") as folder:
        token = _borrowed.set(Path(folder))
        try:
            import_tuned(entries)
            yield
        finally:
            _borrowed.reset(token)


class Tuned:
    """The entry for one operator on one device.

    A configuration's id leaves out the `FEATURE_KEYS`, so the key names the parts that are built.
    Failing such an entry, it reads that of a device without any, as the first release wrote them.
    """

    def __init__(
        self,
        operator: Operator,
        config: Config,
        memory: MemoryModel,
        serial: bool,
        neighbours: Neighbours = ALONE,
    ) -> None:
        self._operator = operator
        within_graph = () if neighbours == ALONE else tuple(neighbours)
        limited = () if memory.bandwidth is None else (f"bandwidth {memory.bandwidth}",)
        conditions = config.id, memory.latency, memory.stall, bool(serial), *within_graph, *limited
        self.key = digest(operator, *conditions, *filter(config.has, FEATURE_KEYS))
        self._path = _folder() / f"{self.key}.json"
        self._without_parts = _folder() / f"{digest(operator, *conditions)}.json"

    def read(self) -> Schedule | None:
        """The schedule, unless it is missing or damaged."""
        with suppress(InputError, OSError):
            for path in self._path, self._without_parts:
                if path.exists():
                    schedule = Schedule.load(path)
                    return schedule if schedule.operator == self._operator else None
        return None

    def prepare(self) -> None:
        """Raise unless a schedule can be kept."""
        with naming("tuning needs a cache, for which SYSTOLICA_CACHE chooses the place"):
            make_folder(self._path.parent)
            check_writable(self._path)

    def write(self, schedule: Schedule) -> None:
        """Keep a schedule for later runs."""
        self.prepare()
        schedule.save(self._path)
