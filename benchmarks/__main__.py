"""Time pyautograd beside a pure-Python tape, and whichever peers are installed."""

from __future__ import annotations

import argparse
import dataclasses
import importlib.metadata
import json
import os
import platform
import re
import sys
from pathlib import Path

from benchmarks import contenders
from benchmarks.race import Settings, show_progress
from benchmarks.suites import DEFAULT_SUITES, SUITES


def _parse() -> argparse.Namespace:
    listing = [f"  {name:12} {suite.__doc__}" for name, suite in SUITES.items()]
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="\n".join(["suites:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    option = parser.add_argument
    option("suites", nargs="*", metavar="SUITE", help=f"or `all`; default: {DEFAULT_SUITES}")
    option("-k", "--workloads", default="*", help="names or globs, such as kalman,linalg.*")
    option("-c", "--contenders", help=f"some of {','.join(contenders.MODULES)}")
    option("--quick", action="store_true", help="tiny sizes and one call: only shows that it works")
    option("--json", type=Path, metavar="FILE", help="also write the figures here")
    option("--plot", type=Path, metavar="FILE", help="also draw the speed-ups and the size sweep")
    options = parser.parse_args()

    installed = [name for name in contenders.MODULES if contenders.is_installed(name)]
    options.contenders = options.contenders.split(",") if options.contenders else installed
    options.suites = list(SUITES) if options.suites == ["all"] else options.suites or DEFAULT_SUITES
    for chosen, known in [(options.suites, SUITES), (options.contenders, installed)]:
        for name in chosen:
            if name not in known:
                parser.error(f"{name!r} is not one of {', '.join(known)}")
    return options


def _describe_machine(names: list[str]) -> str:
    cpu_info = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else []
    facts = [
        f"{models[0] if models else platform.processor()}, {os.cpu_count()} cores",
        f"{platform.system()} {platform.machine()}",
        f"Python {platform.python_version()}",
    ]
    modules = {contenders.MODULES[name] for name in names}
    peers = [name for name in ("torch", "autograd", "jax", "casadi") if name in modules]
    facts += [f"{package} {importlib.metadata.version(package)}" for package in ["numpy", *peers]]
    if "OPENBLAS_CORETYPE" in os.environ:
        facts.append(f"OPENBLAS_CORETYPE={os.environ['OPENBLAS_CORETYPE']}")
    return "; ".join(facts)


def main() -> None:
    options = _parse()
    settings = Settings(options.contenders, options.workloads.split(","))
    if options.quick:
        settings = dataclasses.replace(settings, quick=True, rounds=1, sample_seconds=0.0)

    machine = _describe_machine(options.contenders)
    print(f"{machine}.")
    print("Median times for value and gradient, on one thread unless stated (JAX picks its own).\n")
    tables = []
    for name in options.suites:
        for table in SUITES[name](settings):
            show_progress("")
            if table.rows:
                print(table.markdown(), flush=True)
                tables.append(table)
    if not tables:
        sys.exit("Nothing ran: those suites have no such workload for those contenders.")

    if options.json:
        report = {"machine": machine, "tables": [dataclasses.asdict(table) for table in tables]}
        options.json.write_text(json.dumps(report, indent=1) + "\n")
    if options.plot:
        from benchmarks import plots  # only plotting needs Matplotlib

        plots.save(tables, options.plot)


if __name__ == "__main__":
    main()
