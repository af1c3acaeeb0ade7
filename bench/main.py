"""Runs ingest beside its peers and prints Markdown tables. Progress goes to standard error."""

import argparse
import subprocess
import sys
import tempfile
import traceback
from dataclasses import replace
from pathlib import Path

import commits
import inputs
import loads
import report
import store
import streams

CASES = [*loads.CASES, *commits.CASES]
GROUPS = {
    "core": ["csv", "jsonl", "filter", "lookup", "group-by", "sort", "pipeline-file", "api", "commits-32", "commits-1"],
    "all": [name for name in CASES if not name.startswith("spark-")],
    "spark": [name for name in CASES if name.startswith("spark-")],
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("cases", nargs="*", default=["core"], help=f"core (default), all, spark, {', '.join(CASES)}")
    parser.add_argument("--runs", type=int, default=3, help="fewest timed runs of each program (default 3)")
    parser.add_argument("--seconds", type=int, help="length of each commit-rate run, instead of its own")
    parser.add_argument("--only-ingest", action="store_true", help="leave out the peers, while tuning")
    parser.add_argument(
        "--data", type=Path, default=Path.home() / ".cache/ingest-bench", help="where inputs are kept and outputs go"
    )
    parser.add_argument("--chart", type=Path, help="also draw the ratios in this SVG file")
    arguments = parser.parse_args()
    arguments.cases = list(dict.fromkeys(case for name in arguments.cases for case in GROUPS.get(name, [name])))
    if unknown := [name for name in arguments.cases if name not in CASES]:
        parser.error(f"no such case: {', '.join(unknown)}")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    return arguments


def run_load(case: loads.Case, runs: int, binaries: Path, data: Path) -> list[loads.Result]:
    with tempfile.TemporaryDirectory(prefix=".output-", dir=data) as scratch:
        if case.through_kafka:
            with streams.topic_of(inputs.ensure(data, case.source), binaries):
                return loads.run(case, runs, binaries, data, scratch)
        if not case.on_minio:
            return loads.run(case, runs, binaries, data, scratch)
        with store.minio(Path(scratch)):
            return loads.run(case, runs, binaries, data, store.LAKE)


def main() -> int:
    arguments = parse_arguments()
    store.forget_aws_settings()
    data = arguments.data.resolve()
    data.mkdir(parents=True, exist_ok=True)
    results: dict[str, list[loads.Result]] = {}
    rates: dict[str, list[commits.Result]] = {}
    failed = []
    with tempfile.TemporaryDirectory() as binaries:
        subprocess.run(["go", "build", "-o", binaries, "./cmd/ingest", "./bench/..."], cwd=store.CHECKOUT, check=True)
        for name in arguments.cases:
            print(name, file=sys.stderr)
            try:
                if name in commits.CASES:
                    programs = commits.CASES[name].programs
                    programs = [each for each in programs if each not in commits.PEERS or not arguments.only_ingest]
                    seconds = arguments.seconds or commits.CASES[name].seconds
                    rates[name] = commits.run(commits.CASES[name], programs, seconds, Path(binaries), data)
                    continue
                case = loads.CASES[name]
                if arguments.only_ingest:
                    case = replace(case, contenders=[each for each in case.contenders if each.ours])
                results[name] = run_load(case, arguments.runs, Path(binaries), data)
            except Exception:  # the other cases' figures are still worth having
                traceback.print_exc()
                failed.append(name)

    print(report.setting())
    if compared := {name: result for name, result in results.items() if len(result) > 1}:
        print(report.ratios(compared))
        if arguments.chart:
            arguments.chart.write_text(report.chart(compared))
    if results:
        print(report.details(results))
    if rates:
        print(report.commit_rates(rates))
    if failed:
        print(f"failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
