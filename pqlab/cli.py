"""The `pqlab` command."""

import importlib
import os
import signal
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

from pqlab import hosts
from pqlab.batch.command import report, run
from pqlab.capture.command import analyze
from pqlab.common import paths
from pqlab.common.wording import printable
from pqlab.errors import InputError, LabError
from pqlab.gate.command import diff
from pqlab.hosts import transfer
from pqlab.notebook import copying
from pqlab.scanner.command import scan

HELP = "What post-quantum cryptography costs, layer by layer."

app = typer.Typer(help=HELP, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
toolbox = typer.Typer(help="Build the toolbox, or move it between machines.", no_args_is_help=True)
app.add_typer(toolbox, name="toolbox")
app.command()(run)
app.command()(report)
app.command()(diff)
app.command()(scan)
app.command()(analyze)

HostName = Annotated[str | None, typer.Option(help="docker, local, or a name in the hosts file.")]
Full = Annotated[bool, typer.Option("--full", help="With all of liboqs, not only its core set.")]


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lab(
    context: typer.Context,
    folder: Annotated[str, typer.Argument(metavar="[DIR]")] = "pqlab-notebooks",
    student: Annotated[
        bool,
        typer.Option("--student", help="Leave out outputs, Answers and solutions, and add cells for the exercises."),
    ] = False,
    copy_only: Annotated[bool, typer.Option("--copy-only", help="Do not open JupyterLab.")] = False,
) -> None:
    """Copy the notebooks to DIR, never over an edited one, and open JupyterLab. Further options go to JupyterLab."""
    options = context.args
    if folder.startswith("-"):
        folder, options = "pqlab-notebooks", [folder, *options]
    for message in copying.update(Path(folder), student):
        print(printable(message), flush=True)
    if copy_only:
        return
    # JupyterLab opens nothing above its folder, and the original notebooks have the manual beside theirs.
    top = paths.PROJECT if copying.is_original(Path(folder)) else Path(folder)
    first = os.path.relpath(Path(folder).resolve() / "00-start-here.ipynb", top.resolve())
    os.chdir(top)
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # the kernel is this Python, whatever others the user has
    root = ["--allow-root"] if os.getuid() == 0 else []
    os.execv(sys.executable, [sys.executable, "-m", "jupyterlab", first, *root, *options])


@app.command()
def doctor(host: HostName = None) -> None:
    """Say what this machine and each host can do, and the fix for what they cannot."""
    from pqlab.hosts.doctor import bug_report
    from pqlab.hosts.doctor import doctor as examine

    checks = examine(host)
    for name, part in checks.groupby("host", sort=False):
        print(printable(str(name)))
        for row in part.itertuples():
            print(printable(f"  {'ok' if row.ok else '!!'}  {row.check:13} {row.detail}"))
    print(printable(f"\n{bug_report(checks)}"))
    raise typer.Exit(0 if checks.loc[checks["check"] == "usable", "ok"].any() else 1)


@app.command(context_settings={"allow_interspersed_args": False})
def shell(
    command: Annotated[list[str] | None, typer.Argument()] = None, host: HostName = None, full: Full = False
) -> None:
    """Run a command in the toolbox, with its providers loaded and its host's network. With none, run bash."""
    place = hosts.get(host)
    from pqlab.hosts.shell import run as run_in_toolbox  # it needs termios, which Windows lacks

    raise typer.Exit(run_in_toolbox(place, command or ["bash"], full))


@app.command()
def clean(host: HostName = None) -> None:
    """Remove what this user's dead runs left behind."""
    from pqlab.hosts import doctor as checks

    print("\n".join(checks.clean(host)) or "Nothing to clean.")


@app.command()
def record(
    notebooks: Annotated[list[str] | None, typer.Argument()] = None,
    host: HostName = None,
    replay: Annotated[
        bool, typer.Option("--replay", help="Measure nothing: renew only the outputs, from the recorded runs.")
    ] = False,
    only: Annotated[
        list[str] | None,
        typer.Option(help="Measure only the measurement of this name, and replay the rest. Repeatable."),
    ] = None,
) -> None:
    """In a checkout: record these lessons (by number) or papers' studies again, or with no name every lesson."""
    tests = paths.NOTEBOOKS.parent / "tests"
    if not (tests / "record.py").is_file():
        raise InputError("`pqlab record` rewrites the project's own files. Run it in a checkout.")
    sys.path.append(str(tests))
    importlib.import_module("record").renew(notebooks or [], host, replay, only or [])


@toolbox.command()
def build(host: HostName = None, full: Full = False) -> None:
    """Build it now, and not on first use."""
    hosts.get(host).prepare(full)
    print("The toolbox is ready.")


@toolbox.command()
def save(
    file: Path,
    host: HostName = None,
    full: Full = False,
    arch: Annotated[str | None, typer.Option(help="amd64 or arm64, if not the host's own. Needs Docker.")] = None,
) -> None:
    """Write it to one file, for `load` on another machine."""
    from pqlab.hosts.docker import DockerHost

    if arch and host:
        raise InputError("--arch builds on this machine's Docker. Leave --host out, or set `arch` in the hosts file.")
    transfer.save(DockerHost(arch=arch.lower()) if arch else hosts.get(host), file, full)
    print(f"Saved {file} ({file.stat().st_size / 1e6:.0f} MB).")


@toolbox.command()
def load(file: Path, host: HostName = None) -> None:
    """Install a saved toolbox on a host, so that it builds nothing."""
    transfer.load(hosts.get(host), file)
    print("The toolbox is ready.")


def main() -> None:
    for name in (signal.SIGTERM, signal.SIGHUP):  # clean up as after Ctrl-C
        if signal.getsignal(name) != signal.SIG_IGN:
            signal.signal(name, signal.default_int_handler)
    warnings.formatwarning = lambda message, *_, **__: printable(f"warning: {message}\n")
    try:
        app()
    except (LabError, OSError) as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
