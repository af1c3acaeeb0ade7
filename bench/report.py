"""Prints results as the Markdown of docs/performance.md."""

import html
import math
import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

import commits
from loads import CASES, Result


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int) -> str:
    rule = ["---"] * text_columns + ["--:"] * (len(header) - text_columns)
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])


def setting() -> str:
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [os.uname().machine]
    go = subprocess.check_output(["go", "env", "GOVERSION"], text=True).strip()
    peers = {"Polars": "polars", "DuckDB": "duckdb", "delta-rs": "deltalake", "PyIceberg": "pyiceberg"}
    versions = ", ".join(f"{name} {version(package)}" for name, package in peers.items())
    return f"{len(os.sched_getaffinity(0))} cores of {cpu[0]}; {go}, {versions}.\n"


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f}" if size >= 1e7 else f"{size / 1e6:.2f}"


def goal(wanted: float, measured: float) -> str:
    return f"{wanted:g}x" + ("" if measured >= wanted else " (not met)")


def fastest(results: Iterable[Result]) -> Result:
    return min(results, key=lambda result: result.cost.wall)


def ratios(results: dict[str, list[Result]]) -> str:
    rows = []
    for name, (ours, *others) in results.items():
        case, best = CASES[name], fastest(others)
        speed, cpu = best.cost.wall / ours.cost.wall, best.cost.cpu / ours.cost.cpu
        rows.append(
            [f"`{name}`", case.title, best.contender, f"**{speed:.2f}x**", f"{cpu:.2f}x", goal(case.goal, speed)]
        )
    return table(["case", "work", "fastest other", "by wall time", "by CPU time", "goal"], rows, 3)


def chart(results: dict[str, list[Result]]) -> str:
    """Draws each ratio as a bar and each goal as a tick, in SVG."""
    left, unit, longest, row = 250, 70, 6, 20
    shapes = []
    for number, (name, (ours, *others)) in enumerate(results.items()):
        case, y = CASES[name], 30 + number * row
        speed = fastest(others).cost.wall / ours.cost.wall
        width, tick = min(speed, longest) * unit, left + min(case.goal, longest) * unit
        colour = "#2a7ab0" if speed >= case.goal else "#d9902f"
        shapes += [
            f'<text x="{left - 8}" y="{y + 12}" text-anchor="end">{html.escape(case.title)}</text>',
            f'<rect x="{left}" y="{y}" width="{width:.0f}" height="15" fill="{colour}"/>',
            f'<path d="M{tick:.0f} {y - 1}v17" stroke="black" stroke-width="2"/>',
            f'<text x="{max(left + width, tick) + 6:.0f}" y="{y + 12}">{speed:.1f}x</text>',
        ]
    size = f'width="{left + longest * unit + 60}" height="{40 + len(results) * row}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
            f'<rect {size} fill="white"/>',
            f'<text x="{left}" y="18">Times as fast as the fastest other program; a tick marks the goal</text>',
            *shapes,
            "</svg>\n",
        ]
    )


def details(results: dict[str, list[Result]]) -> str:
    rows = (
        [
            f"`{name}`" if result is case_results[0] else "",
            result.contender,
            f"{result.cost.wall:.3f}",
            f"{result.spread:.0%}",
            f"{result.cost.cpu:.3f}",
            megabytes(result.cost.rss),
            megabytes(result.output.size),
            f"{result.output.files:,}",
            f"{result.output.scan:.3f}" if result.output.scan else "",
        ]
        for name, case_results in results.items()
        for result in case_results
    )
    header = ["case", "program", "wall s", "spread", "CPU s", "peak RSS MB", "output MB", "files", "scan s"]
    return table(header, rows, 2)


def commit_rates(results: dict[str, list[commits.Result]]) -> str:
    rows, notes = [], ""
    for name, (ours, *others) in results.items():
        case = commits.CASES[name]
        for result in [ours, *others]:
            ratio = ours.rate / result.rate if result.rate else math.inf
            verdict = ["", ""] if result is ours else [f"**{ratio:.1f}x**", goal(case.goal, ratio)]
            label = [f"`{name}`", str(case.writers)] if result is ours else ["", ""]
            rows.append([*label, result.program, f"{result.rate:.1f}", str(result.failed), *verdict])
        notes += f"\n`{name}`: {ours.backlog}\n"
    header = ["case", "writers", "program", "commits/s", "failed appends", "ingest is", "goal"]
    return table(header, rows, 3) + notes
