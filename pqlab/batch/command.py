"""`pqlab run`."""

import io
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pqlab.errors import LabError

if TYPE_CHECKING:
    from pqlab.batch.study import Study


def run(
    study: Annotated[
        str, typer.Argument(help="A YAML file, or quick, rios, souvatzidaki, schmatz, turino, gomez, full.")
    ],
    out: Annotated[Path | None, typer.Option(help="The results folder.", show_default="results/STUDY")] = None,
    host: Annotated[list[str] | None, typer.Option(help="Measure on this host. Repeat it for several.")] = None,
    scale: Annotated[float, typer.Option(help="Multiply the sample counts, such as by 0.1.")] = 1.0,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the study, list its jobs, estimate the time.")
    ] = False,
    scheduler: Annotated[str | None, typer.Option(help="Run on the Dask cluster with this scheduler address.")] = None,
) -> None:
    """Execute a study's notebooks and write its report. The same command resumes."""
    from pqlab.batch.study import load

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a title may hold what the terminal's encoding lacks
    names = tuple(name.strip() for given in host or [] for name in given.split(",") if name.strip())
    loaded = load(study, scale=scale, hosts=names, fleet=bool(scheduler))
    if dry_run:
        return _list(loaded, bool(scheduler))
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        complete = _execute(loaded, out, scheduler)
    except KeyboardInterrupt:
        print("Stopped. Finished jobs are kept, and the same command resumes.", file=sys.stderr)
        raise typer.Exit(130) from None
    except OSError as error:
        raise LabError(
            f"Cannot write {error.filename or 'the results'}: {error.strerror or error}. "
            "Mend that, or choose another folder with --out. Finished jobs are kept, and the same command resumes."
        ) from None
    finally:
        signal.signal(signal.SIGTERM, before)
    if not complete:
        raise typer.Exit(1)


def _execute(study: "Study", out: Path | None, scheduler: str | None) -> bool:
    from pqlab.batch import report, runner, summary

    with runner.run(study, out, scheduler) as outcome:
        gathered = summary.gather(outcome)
        jobs = report.finished(outcome, gathered)
        print(summary.text(gathered.table) if len(gathered.table) else report.text(jobs))
        for title, reason in outcome.failures.items():
            print(f"Not finished: {title}: {reason}", file=sys.stderr)
        print(f"Report: {report.write(outcome, gathered, jobs)}")
    if outcome.failures:
        count = f"{len(outcome.failures)} of {len(outcome.works)}"
        print(f"{count} jobs did not finish. The same command tries them again.", file=sys.stderr)
    return not outcome.failures


def _list(study: "Study", fleet: bool) -> None:
    from pqlab.batch.cost import NOTEBOOK_S, spoken

    seconds = [job.seconds + (NOTEBOOK_S if len(job.parts) > 1 else 0) for job in study.jobs]
    rows = [("job", "notebook", "size", "parts", "estimate")]
    for job, time in zip(study.jobs, seconds, strict=True):
        key = job.notebook.size
        size = f"{key}={(job.notebook.defaults | job.parameters)[key]}" if key and job.parts else "-"
        rows.append((job.title, job.notebook.name, size, str(len(job.parts) or "-"), spoken(time)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"{study.title}\n")
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    where = f"each of {', '.join(study.hosts)}" if len(study.hosts) > 1 else "one host"
    print(f"\n{len(study.jobs)} jobs. Estimated time on {where}: {spoken(sum(seconds))}.", end=" ")
    print("A fleet's machines share that." if fleet else "")
    print("This is modelled for a 2-core x86 machine, not measured, and leaves out building the toolbox.")
    if any(job.needs_full for job in study.jobs):
        print("The study needs the full liboqs set, which is built once, on first use.")
    if any(job.parts and job.seconds <= NOTEBOOK_S * len(job.parts) for job in study.jobs):
        print("The model does not know what some notebooks measure, and counts only their start.")
