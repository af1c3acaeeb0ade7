"""Prints results as the Markdown of docs/performance.md."""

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


def ratios(results: dict[str, list[Result]]) -> str:
    rows = []
    for name, (ours, *others) in results.items():
        case, best = CASES[name], min(others, key=lambda result: result.cost.wall)
        speed, cpu = best.cost.wall / ours.cost.wall, best.cost.cpu / ours.cost.cpu
        rows.append(
            [f"`{name}`", case.title, best.contender, f"**{speed:.2f}x**", f"{cpu:.2f}x", goal(case.goal, speed)]
        )
    return table(["case", "work", "fastest other", "by wall time", "by CPU time", "goal"], rows, 3)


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
            f"{result.output.rows:,}",
        ]
        for name, case_results in results.items()
        for result in case_results
    )
    header = ["case", "program", "wall s", "spread", "CPU s", "peak RSS MB", "output MB", "files", "rows"]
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
