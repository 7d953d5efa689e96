"""`make soak`: the whole regression, with many random programs, on many configurations.

They are those of `soak.toml`, and others that are drawn at random over all keys.
"""

import random
import textwrap
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from systolica.verify import verify
from systolica.verify.regression import check_reach
from systolica_hw.spec.chips import MAX_CHIPS
from systolica_hw.spec.config import KEYS, Config
from systolica_hw.spec.config_file import PRESETS
from systolica_hw.spec.errors import InputError

CONFIGURATIONS = Path(__file__).with_suffix(".toml")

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


def main(
    programs: Annotated[int, typer.Option(min=0, help="Random programs on one chip.")] = 6000,
    ring_programs: Annotated[int, typer.Option(min=0, help="Those on several chips.")] = 700,
    drawn: Annotated[int, typer.Option(min=0, help="Random configurations.")] = 24,
    icarus: Annotated[int, typer.Option(min=0, help="The smallest run there too.")] = 10,
    seed: Annotated[int, typer.Option(min=0, help="The first program's seed.")] = 0,
    sim: str = "verilator",
    jobs: Annotated[int | None, typer.Option(min=1, help="Simulators at once.")] = None,
    only: Annotated[list[str] | None, typer.Option(help="A configuration's name.")] = None,
) -> None:
    """Share the programs among the configurations, and fail if a test does or no test hits a bin.

    The fixed ones with `links` also run in rings of every size, always in Verilator.
    """
    chosen = configurations(drawn)
    if unknown := set(only or ()) - chosen.keys():
        raise typer.BadParameter(f"there is no {min(unknown)}", param_hint="--only")
    smallest = sorted(chosen, key=lambda name: chosen[name].pes * chosen[name].bus_bits)[:icarus]
    chosen = {name: chosen[name] for name in only or chosen}
    linked = [name for name in chosen if chosen[name].links and not name.startswith("drawn")]
    rings = [(name, chips) for name in linked for chips in range(2, MAX_CHIPS + 1)]
    alone = list(_shared([(name, 1) for name in chosen], seed, programs))
    shares = [
        *((sim, *each) for each in alone),
        *(("verilator", *each) for each in _shared(rings, seed, ring_programs) if each[-1]),
        *(
            ("icarus", name, 1, seeds[:ICARUS_PROGRAMS])
            for name, _, seeds in alone
            if name in smallest and sim != "icarus"
        ),
    ]
    failed = cycles = total = 0
    hits: Counter[str] = Counter()
    for simulator, name, chips, seeds in shares:
        label = name + f"-x{chips}" * (chips > 1) + "-icarus" * (simulator == "icarus")
        folder = Path("build/soak", label)
        report = verify(
            chosen[name], simulator, seeds=seeds, jobs=jobs, waveforms=folder, chips=chips
        )
        for failure in report.failures:
            print(f"{failure.run.case} failed on {label}")
            print(textwrap.indent(report.explain(failure), "  "))
        print(
            f"{label:24} {len(seeds):5} programs {len(report.outcomes) - len(seeds):3} directed "
            f"{report.cycles:10,} cycles {len(report.failures):3} failed   "
            f"bins missed: {'; '.join(report.missed) or 'none'}",
            flush=True,
        )
        for group, bins in report.coverage.items():
            hits.update({f"{group}: {each}": count for each, count in bins.items()})
        failed, cycles = failed + len(report.failures), cycles + report.cycles
        total += len(seeds)
    missed = [name for name, count in hits.items() if not count]
    print(f"{total:,} programs, {len(chosen)} configurations, {cycles:,} cycles: {failed} failed")
    print(f"Of {len(hits):,} bins, no test hit: {'; '.join(missed) or 'none'}")
    raise typer.Exit(1 if failed or missed else 0)


def _shared(
    parts: Sequence[tuple[str, int]], seed: int, programs: int
) -> Iterator[tuple[str, int, range]]:
    """Each configuration and number of chips, with an equal share of the seeds."""
    for number, part in enumerate(parts):
        yield *part, range(*(seed + programs * each // len(parts) for each in (number, number + 1)))


if __name__ == "__main__":
    typer.run(main)
