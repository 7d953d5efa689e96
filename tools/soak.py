"""`make soak`: the whole regression, with many random programs, on many configurations.

They are those of `soak.toml`, and others that are drawn at random over all keys.
"""

import json
import random
import textwrap
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypedDict, cast

import typer
from signoff import checks

from systolica.verify import verify
from systolica.verify.regression import check_reach
from systolica_hw.spec.chips import MAX_CHIPS
from systolica_hw.spec.config import KEYS, Config
from systolica_hw.spec.config_file import PRESETS
from systolica_hw.spec.errors import InputError
from systolica_hw.support.cache import digest
from systolica_hw.support.files import make_folder, replacing

CONFIGURATIONS = Path(__file__).with_suffix(".toml")
FOLDER = Path("build/soak")

MAX_PES = 64
"""A drawn array of more takes minutes to build, and has no kind of part that these lack."""

_DEPTHWISE = {"depthwise": True}
_SERIAL = {"serial_rescale": True, "rescale_lanes": 1, "bus_bits": 32, "vector_lanes": 0}
_KEPT: list[dict[str, Any]] = [{}, _DEPTHWISE, {}, {}, {}, _DEPTHWISE, {}, _SERIAL]
"""Some parts need so many keys at one value that chance hardly builds them. The seeds take turns at
these, and keep their keys."""

ICARUS_PROGRAMS = 10
"""Icarus is slow, so it repeats only so many of a configuration's programs."""


def configurations(drawn: int) -> dict[str, Config]:
    """By name: the fixed ones, and then the first so many that are drawn."""
    tables = tomllib.loads(CONFIGURATIONS.read_text())
    fixed = {
        name: PRESETS[keys.pop("preset", "default")].replace(**keys)
        for name, keys in tables.items()
    }
    return fixed | {f"drawn-{seed}": draw(seed) for seed in range(drawn)}


def draw(seed: int) -> Config:
    """A legal configuration. Each key in turn takes any value that the others then allow."""
    rng, kept = random.Random(seed), _KEPT[seed % len(_KEPT)]
    # Most parts exist for int8 alone, so it is drawn more often.
    dtype = "int8" if kept else rng.choice(["int8", rng.choice(KEYS["dtype"].values)])
    config = Config(rows=2, cols=2, dtype=dtype, **kept)
    names = [name for name in KEYS if name not in ("dtype", *kept)]
    # A key that needs others to have changed first gets its chance in a later round.
    for name in (name for _ in range(3) for name in rng.sample(names, len(names))):
        values = KEYS[name].values
        # Faults gather at small sizes, so each octave is as likely as the next.
        small = isinstance(values, range) and len(values) > 4
        value = values[int((len(values) + 1) ** rng.random()) - 1] if small else rng.choice(values)
        with suppress(InputError):
            changed = config.replace(**{name: value})
            check_reach(changed)
            config = changed if changed.pes <= MAX_PES else config
    return config


def inputs_id() -> str:
    """It changes with any file that the sign-off has the soak depend on."""
    return digest(sorted(checks()["soak"].inputs().items()))


class Tally(TypedDict):
    """How a share ended."""

    directed: int
    cycles: int
    failed: int
    hits: dict[str, int]
    """For each bin, the runs that hit it."""


@dataclass(frozen=True)
class Share:
    """A part of the soak: one design in one simulator, with the seeds of its programs."""

    simulator: str
    name: str
    config: Config
    chips: int
    seeds: range

    @property
    def label(self) -> str:
        ring = f"-x{self.chips}" if self.chips > 1 else ""
        return f"{self.name}{ring}-icarus" if self.simulator == "icarus" else self.name + ring

    def checkpoint(self, source: str) -> Path:
        return FOLDER / "passed" / f"{digest(source, self.simulator, self.label, self.seeds)}.json"

    def resume(self, source: str, jobs: int | None) -> Tally:
        """Run it, unless it passed in an unfinished soak of the source that this one loaded."""
        path = self.checkpoint(source)
        if path.exists():
            return cast(Tally, json.loads(path.read_bytes()))
        tally = self._run(jobs)
        if not tally["failed"] and source == inputs_id():
            make_folder(path.parent)
            with replacing(path) as file:
                file.write(json.dumps(tally).encode())
        return tally

    def _run(self, jobs: int | None) -> Tally:
        report = verify(
            self.config,
            self.simulator,
            seeds=self.seeds,
            jobs=jobs,
            waveforms=FOLDER / self.label,
            chips=self.chips,
        )
        for failure in report.failures:
            print(f"{failure.run.case} failed on {self.label}")
            print(textwrap.indent(report.explain(failure), "  "))
        groups = report.coverage.items()
        return Tally(
            directed=len(report.outcomes) - len(self.seeds),
            cycles=report.cycles,
            failed=len(report.failures),
            hits={f"{group}: {name}": each[name] for group, each in groups for name in each},
        )


def main(
    programs: Annotated[int, typer.Option(min=0, help="Random programs on one chip.")] = 6000,
    ring_programs: Annotated[int, typer.Option(min=0, help="Those on several chips.")] = 700,
    drawn: Annotated[int, typer.Option(min=0, help="Random configurations.")] = 24,
    icarus: Annotated[int, typer.Option(min=0, help="The smallest run there too.")] = 10,
    seed: Annotated[int, typer.Option(min=0, help="The first program's seed.")] = 0,
    sim: str = "verilator",
    jobs: Annotated[int | None, typer.Option(min=1, help="Simulators at once.")] = None,
    only: Annotated[list[str] | None, typer.Option(help="Run only this one's share.")] = None,
) -> None:
    """Share the programs among the configurations, and fail if a test does or no test hits a bin.

    The fixed ones with `links` also run in rings of every size, always in Verilator. A soak that
    was interrupted, or failed, keeps what had passed until the source changes.
    """
    source, chosen = inputs_id(), configurations(drawn)
    if unknown := set(only or ()) - chosen.keys():
        raise typer.BadParameter(f"there is no {min(unknown)}", param_hint="--only")
    smallest = sorted(chosen, key=lambda name: chosen[name].pes * chosen[name].bus_bits)[:icarus]
    linked = [name for name in chosen if chosen[name].links and not name.startswith("drawn")]
    rings = [(name, chips) for name in linked for chips in range(2, MAX_CHIPS + 1)]
    alone = list(_shared([(name, 1) for name in chosen], seed, programs))
    # Icarus and the drawn configurations find the most, so they go first.
    shares = [
        *(
            Share("icarus", name, chosen[name], 1, seeds[:ICARUS_PROGRAMS])
            for name, _, seeds in alone
            if name in smallest and sim != "icarus"
        ),
        *(Share(sim, name, chosen[name], 1, seeds) for name, _, seeds in reversed(alone)),
        *(
            Share("verilator", name, chosen[name], chips, seeds)
            for name, chips, seeds in _shared(rings, seed, ring_programs)
            if seeds
        ),
    ]
    shares = [share for share in shares if not only or share.name in only]
    failed = cycles = 0
    hits: Counter[str] = Counter()
    for share in shares:
        tally = share.resume(source, jobs)
        print(
            f"{share.label:28} {len(share.seeds):5} programs {tally['directed']:3} directed "
            f"{tally['cycles']:10,} cycles {tally['failed']:3} failed   bins missed: "
            f"{'; '.join(name for name, count in tally['hits'].items() if not count) or 'none'}",
            flush=True,
        )
        hits.update(tally["hits"])
        failed, cycles = failed + tally["failed"], cycles + tally["cycles"]
    total = sum(len(each.seeds) for each in shares if each.chips == 1 and each.simulator == sim)
    in_rings = sum(len(share.seeds) for share in shares if share.chips > 1)
    in_icarus = sum(share.simulator == "icarus" for share in shares)
    missed = [name for name, count in hits.items() if not count]
    print(
        f"{total:,} programs on {len(set(only or chosen))} configurations, {in_icarus} of them in "
        f"Icarus, and {in_rings:,} on rings, in {cycles:,} cycles: {failed} failed"
    )
    print(f"Of {len(hits):,} bins, no test hit: {'; '.join(missed) or 'none'}")
    if failed or missed:
        raise typer.Exit(1)
    for share in shares:
        share.checkpoint(source).unlink(missing_ok=True)


def _shared(
    parts: Sequence[tuple[str, int]], seed: int, programs: int
) -> Iterator[tuple[str, int, range]]:
    """Each configuration and number of chips, with an equal share of the seeds."""
    for number, part in enumerate(parts):
        yield *part, range(*(seed + programs * each // len(parts) for each in (number, number + 1)))


if __name__ == "__main__":
    typer.run(main)
