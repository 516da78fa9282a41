"""Turns benchmarks/results/*.json into the tables of docs/benchmarks.md, the README's headlines and the plot."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.cases import OURS
from benchmarks.results_file import by_case
from toothops.profiling.cost import Cost
from toothops.profiling.timing import Limits

ROOT = Path(__file__).resolve().parents[1]

# The least speed-up wanted on the papers' shapes. Everywhere else it is 1.
TARGETS = {
    "3-D kNN": 2,
    "Ball query": 2,
    "FPS": 2,
    "Feature kNN": 2,
    "One-layer EdgeConv": 3,
    "Deeper EdgeConv": 2,
    "Set abstraction": 2,
    "Vote grouping": 2,
    "MATS loss": 2,
    "Adaptation step": 2,
    "Assignment": 2,
    "Suppression": 2,
    "Gather": 1,
    "Interpolate": 1,
}


@dataclass(frozen=True)
class Race:
    ours: dict[str, Any]
    peers: list[dict[str, Any]]  # the fastest first

    @property
    def gain(self) -> float:
        return self.peers[0]["ms"] / self.ours["ms"]

    @property
    def target(self) -> int:
        return TARGETS[self.ours["work"]] if self.ours["tier"] == "paper" else 1


def races_by_work(rows: Iterable[dict[str, Any]]) -> dict[str, list[Race]]:
    races: dict[str, list[Race]] = {work: [] for work in TARGETS}
    for (work, case), entrants in by_case(rows).items():
        peers = sorted((row for row in entrants if not row["contender"].startswith(OURS)), key=lambda row: row["ms"])
        for row in entrants:
            if peers and row["contender"].startswith(OURS):
                races[work].append(Race(row | {"case": case + row["contender"].removeprefix(OURS)}, peers))
    return {work: found for work, found in races.items() if found}


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def figure(value: float) -> str:
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}" if value > 0 else "0"


def span(races: Sequence[Race]) -> str:
    ends = sorted({f"{pick(race.gain for race in races):.1f}" for pick in (min, max)} if races else (), key=float)
    return " to ".join(ends) + "x" if ends else ""


def summary(races: dict[str, list[Race]]) -> str:
    def row(work: str) -> list[str]:
        paper, sweep = ([race for race in races[work] if race.ours["tier"] == tier] for tier in ("paper", "sweep"))
        return [work, span(paper), span(sweep)]

    return table(["Work", "The papers' shapes", "Other shapes"], map(row, races))


def details(races: Sequence[Race], limits: Limits) -> str:
    def row(race: Race) -> list[str]:
        ours, weighed = race.ours, race.peers if race.ours["work"] == "Adaptation step" else race.peers[:1]
        floor = 1e3 * limits.floor_seconds(Cost(ours["flops"], ours["bytes"])) if "flops" in ours else None
        return [
            f"**{ours['case']}**" if ours["tier"] == "paper" else ours["case"],
            figure(ours["ms"]),
            ", ".join(f"{peer['contender']} {figure(peer['ms'])}{'' if peer['right'] else '†'}" for peer in race.peers),
            f"{race.gain:.1f}x" if race.gain >= race.target else f"{race.gain:.2f}x (**under {race.target}x**)",
            " / ".join(f"{row['peak_mb']:,.0f}" for row in [ours, *weighed]),
            f"{figure(ours['ms'] / floor)}x" if floor else "",
        ]

    return table(["Case", "toothops, ms", "Peers, ms", "Gain", "MB, ours / peer", "Over floor"], map(row, races))


def section(results: dict[str, Any]) -> str:
    machine, races = results["machine"], races_by_work(results["rows"])
    limits, build = Limits(**machine["limits"]), machine["build"]
    cores = f", {machine['threads']} threads, {build['cpu_instruction_set']}" if machine["device"] == "cpu" else ""
    versions = ", ".join(f"{name} {version}" for name, version in {"torch": build["torch"], **machine["peers"]}.items())
    every = [race for found in races.values() for race in found]
    parts = [
        f"## {machine['name']}{cores}\n",
        f"Surfaces: a {machine['surface']}. Limits: {limits.flops_per_second / 1e9:,.0f} GFLOP/s and "
        f"{limits.bytes_per_second / 1e9:,.0f} GB/s. Versions: {versions}.\n"
        f"Cases: {len(every)}. Under their target: {sum(race.gain < race.target for race in every)}. "
        f"Slower than a peer: {sum(race.gain < 1 for race in every)}.\n",
        f"![Gain over the fastest peer in every case]({plot_name(results)})\n",
    ]
    return "\n".join([*parts, *(f"### {work}\n\n{details(found, limits)}" for work, found in races.items())])


def plot_name(results: dict[str, Any]) -> str:
    return "benchmarks-" + re.sub(r"\W+", "-", results["machine"]["name"].lower()) + ".png"


def plot(results: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    races = races_by_work(results["rows"])
    picture = Figure(figsize=(8, 4.2), layout="constrained")
    axes = picture.subplots()
    for tier, label, style in [
        ("sweep", "other shapes", {"c": "0.6", "s": 16}),
        ("paper", "the papers' shapes", {"c": "C0"}),
    ]:
        dots = [(race.gain, row) for row, work in enumerate(races) for race in races[work] if race.ours["tier"] == tier]
        axes.scatter([gain for gain, _ in dots], [row for _, row in dots], label=label, zorder=2, **style)  # type: ignore[arg-type]
    axes.axvline(1, color="C3")
    axes.axvline(2, color="0.5", linestyle=":")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(races)), list(races))
    axes.invert_yaxis()
    axes.set_xlabel(f"Gain over the fastest peer, {results['machine']['name']}")
    axes.legend()
    picture.savefig(path, dpi=100)


def replace_block(path: Path, text: str) -> None:
    before, _, after = re.split(r"<!-- benchmarks: (?:begin|end) -->\n", path.read_text())
    path.write_text(f"{before}<!-- benchmarks: begin -->\n{text}<!-- benchmarks: end -->\n{after}")


def main() -> None:
    runs = {path.stem: json.loads(path.read_text()) for path in sorted(ROOT.glob("benchmarks/results/*.json"))}
    timed = [results for results in runs.values() if any(row["tier"] != "tiny" for row in results.get("rows", []))]
    replace_block(ROOT / "docs/benchmarks.md", "\n".join(map(section, timed)))
    replace_block(ROOT / "README.md", summary(races_by_work(runs["cpu"]["rows"])))
    for results in timed:
        plot(results, ROOT / "docs" / plot_name(results))


if __name__ == "__main__":
    main()
