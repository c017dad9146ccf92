"""`pqlab run`, `pqlab report` and `pqlab diff`."""

import io
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pqlab.common import paths
from pqlab.common.arguments import number
from pqlab.errors import LabError

if TYPE_CHECKING:
    from pqlab.batch.runner import Outcome
    from pqlab.batch.study import Study

_BUILT_IN = sorted(path.stem for path in (paths.NOTEBOOKS / "studies").glob("*.yaml"))


def run(
    study: Annotated[str, typer.Argument(help=f"A YAML file, or one of {', '.join(_BUILT_IN)}.")],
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

    _print_anything()
    names = tuple(name.strip() for given in host or [] for name in given.split(",") if name.strip())
    loaded = load(study, scale=scale, hosts=names, fleet=bool(scheduler))
    if dry_run:
        from pqlab.batch import preview

        return print(preview.text(loaded, bool(scheduler)))
    if not _execute(loaded, out, scheduler):
        raise typer.Exit(1)


def report(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A study's results folder.")]) -> None:
    """Rebuild a study's report from its stored runs. This needs no host and measures nothing."""
    from pqlab.batch import runner

    _print_anything()
    if not _report(runner.reopen(folder)):
        raise typer.Exit(1)


def diff(
    old: Annotated[Path, typer.Argument(help="The results folder of the earlier run.")],
    new: Annotated[Path, typer.Argument(help="That of the later run.")],
    fail_over: Annotated[
        float | None, typer.Option(metavar="PCT", help="Exit with 1 if something is clearly slower, by more than this.")
    ] = None,
    spread: Annotated[
        float | None, typer.Option(metavar="PCT", help="How much a median varies between runs.", show_default="3")
    ] = None,
) -> None:
    """Show what changed between two runs of a study: versions and machine, then each configuration's median."""
    from pqlab.batch import changes

    _print_anything()
    spread_pct = changes.SPREAD_PCT if spread is None else number(spread, "--spread", 0, 100)
    over_pct = None if fail_over is None else number(fail_over, "--fail-over", 0, 10_000)
    found = changes.between(old, new, spread_pct)
    print(changes.text(found, spread_pct))
    if over_pct is None:
        return
    for row in (worse := changes.regressions(found.table, over_pct)).itertuples():
        print(f"Regression: {row.job}: {row.configuration}: {row.verdict}", file=sys.stderr)
    if len(worse):
        raise typer.Exit(1)
    if found.table["ratio_low"].isna().all():
        raise LabError("No configuration has an interval, so --fail-over could find nothing. Measure more rounds.")


def _print_anything() -> None:
    """A title or a sign may be one that the terminal's encoding lacks."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


def _execute(study: "Study", out: Path | None, scheduler: str | None) -> bool:
    from pqlab.batch import runner
    from pqlab.batch.display import say

    def stop(name: int, _: object) -> None:
        signal.signal(name, signal.SIG_IGN)  # a closing terminal hangs up twice, and the clean-up must go on
        raise KeyboardInterrupt

    heeded = [name for name in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(name) != signal.SIG_IGN]
    before = {name: signal.signal(name, stop) for name in heeded}
    try:
        with runner.run(study, out, scheduler) as outcome:
            if not (complete := _report(outcome)):
                count = f"{len(outcome.failures)} of {len(outcome.works)}"
                say(f"{count} jobs did not finish. The same command tries them again.")
            return complete
    except KeyboardInterrupt:
        say("Stopped. Finished jobs are kept, and the same command resumes.")
        raise typer.Exit(130) from None
    except OSError as error:
        raise LabError(
            f"Cannot write {error.filename or 'the results'}: {error.strerror or error}. "
            "Mend that, or choose another folder with --out. Finished jobs are kept, and the same command resumes."
        ) from None
    finally:
        for name, handler in before.items():
            signal.signal(name, handler)


def _report(outcome: "Outcome") -> bool:
    """Whether every job is in it."""
    from pqlab.batch import display, summary
    from pqlab.batch import report as page

    gathered = summary.gather(outcome)
    jobs = page.finished(outcome, gathered)
    display.write(summary.text(gathered.table) if len(gathered.table) else page.text(jobs), sys.stdout)
    for title, reason in outcome.failures.items():
        display.say(f"Not finished: {title}: {reason}")
    display.write(f"Report: {page.write(outcome, gathered, jobs)}", sys.stdout)
    return not outcome.failures
