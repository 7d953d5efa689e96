"""`make soak-graphs`: random graphs of all operators, on random configurations.

A graph that `inspect` accepts must compile, be free of races, and equal its reference bit for bit.
One that it refuses is drawn again, if the refusal has a cause that a user could mend.
"""

import re
import textwrap
from collections import Counter
from typing import Annotated

import typer
from random_graphs.trial import SEEDS_A_CONFIGURATION, WAYS, Outcome, Trial

from systolica import ops
from systolica.executor import open_executor


def operators() -> list[str]:
    """The names of those that the library registers."""
    kinds = ops.REGISTRY.items()
    return sorted(name for name, kind in kinds if kind.__module__.startswith("systolica."))


def main(
    graphs: Annotated[int, typer.Option(min=1, help="Those that are accepted and run.")] = 2000,
    seed: Annotated[int, typer.Option(min=0, help="The first graph's seed.")] = 0,
    backend: Annotated[str, typer.Option(help="model, or a simulator.")] = "model",
    jobs: Annotated[int | None, typer.Option(min=1, help="Graphs at once.")] = None,
    every_operator: Annotated[bool, typer.Option(help="Fail unless each has run.")] = False,
    reasons: Annotated[bool, typer.Option(help="List why graphs were refused.")] = False,
) -> None:
    """Try a graph for each seed. Ten seeds in a row share a configuration."""
    seeds, outcomes = range(seed, seed + graphs), list[Outcome]()
    with open_executor(jobs) as executor:
        for attempt in executor.attempt(Trial(each, backend) for each in seeds):
            outcomes.append(outcome := attempt.result or Outcome(failure=str(attempt.error)))
            if outcome.failure:
                print(f"FAILED {attempt.job}\n{textwrap.indent(outcome.failure, '  ')}", flush=True)
    if reasons:
        _print_reasons(outcomes)
    idle = _print_tables(outcomes)
    failed = sum(bool(each.failure) for each in outcomes)
    print(
        f"{graphs:,} graphs on {len({each // SEEDS_A_CONFIGURATION for each in seeds}):,} "
        f"configurations, on {backend}: {failed:,} failed. "
        f"{sum(len(each.refused) for each in outcomes):,} others were refused."
    )
    print(f"Operators that never ran: {', '.join(idle) or 'none'}")
    if failed or (every_operator and idle):
        raise typer.Exit(1)


def _print_tables(outcomes: list[Outcome]) -> list[str]:
    """Return the operators that no accepted graph has."""
    accepted = Counter(name for each in outcomes for name in each.operators)
    refused = Counter(name for each in outcomes for names, _ in each.refused for name in names)
    print(f"{'Nodes':20}{'drawn':>10}{'accepted':>10}{'refused':>10}")
    for name in operators():
        print(
            f"{name:20}{accepted[name] + refused[name]:10,}{accepted[name]:10,}{refused[name]:10,}"
        )
    print(f"\n{'Graphs':20}{'drawn':>10}{'accepted':>10}{'refused':>10}")
    for way in WAYS:
        declined = [bool(each.declined) for each in outcomes if each.way == way]
        print(f"{way:20}{len(declined):10,}{declined.count(False):10,}{sum(declined):10,}")
    return [name for name in operators() if not accepted[name]]


def _print_reasons(outcomes: list[Outcome]) -> None:
    """Without their numbers, so that like ones count together."""
    reasons = [reason for each in outcomes for _, reason in each.refused]
    reasons += (f"{each.way}: {each.declined}" for each in outcomes if each.declined)
    kinds = Counter(re.sub(r"layer \d+ \(\w+\): |\d[\d,]*", "", each) for each in reasons)
    for reason, count in kinds.most_common():
        print(f"{count:6,} {reason}")


if __name__ == "__main__":
    typer.run(main)
