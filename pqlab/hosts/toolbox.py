"""The toolbox's sources, their hashes, and the pieces that every kind of host shares through the cache."""

import contextlib
import functools
import hashlib
import os
import platform
import re
import shutil
import ssl
import subprocess
import sys
import tomllib
import urllib.request
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import filelock
from tqdm import tqdm

from pqlab.common import paths, progress
from pqlab.errors import HostError, Unavailable
from pqlab.hosts import owner

SHARED = "PQLAB_TOOLBOX"
ARCHITECTURES = {"x86_64": "amd64", "amd64": "amd64", "aarch64": "arm64", "arm64": "arm64"}
MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}


def debian_arch(machine: str) -> str:
    if machine not in ARCHITECTURES:
        raise Unavailable(f"pqlab runs on 64-bit x86 and ARM, and this host is {machine}. Install a 64-bit system.")
    return ARCHITECTURES[machine]


def sources() -> list[Path]:
    """The toolbox's own files. Each optional stage in stages/ is built and named apart."""
    files = (path.relative_to(paths.ENVIRONMENTS) for path in paths.ENVIRONMENTS.rglob("*") if path.is_file())
    own = (path for path in files if path.parts[0] != "stages" and path.suffix != ".md")
    return sorted(path for path in own if not any(part.startswith((".", "__pycache__")) for part in path.parts))


@functools.cache
def digest() -> str:
    """Names a build in the cache, by every byte of its sources."""
    total = hashlib.sha256()
    for path in sources():
        total.update(path.as_posix().encode() + (paths.ENVIRONMENTS / path).read_bytes())
    return total.hexdigest()[:12]


def stage_text(stage: str) -> str:
    return (paths.ENVIRONMENTS / "install.sh").read_text().partition(f"\n{stage}() {{")[2].partition("\n}\n\n")[0]


def stage_name(stage: str, *variant: str) -> str:
    """Names a stage of install.sh by its text, so that a change to our C does not compile liboqs again."""
    return "-".join([stage, hashlib.sha256(stage_text(stage).encode()).hexdigest()[:12], *variant])


def liboqs_set(full: bool) -> str:
    return "full" if full else "core"


def name(full: bool, arch: str) -> str:
    return f"{digest()}-{liboqs_set(full)}-{arch}"


def store() -> Path:
    """Where the built pieces are. The users of a machine can share one such folder, which they need only read."""
    folder = Path(os.environ.get(SHARED, "").strip() or paths.cache() / "toolbox").expanduser().resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Unavailable(f"The toolbox cannot be kept in {folder}: {error.strerror}. Check {SHARED}.") from None
    if not os.access(folder, os.R_OK | os.X_OK):
        raise Unavailable(f"You may not read the toolbox in {folder}. Ask its owner for `chmod -R a+rX` on it.")
    return folder


def liboqs_tar(full: bool, arch: str) -> Path:
    """Where compiled liboqs is kept, whichever host compiled it."""
    return store() / f"{stage_name('liboqs', liboqs_set(full), arch)}.tar"


def system_tar(arch: str) -> Path:
    return store() / f"{stage_name('system', arch)}.tar"


@contextlib.contextmanager
def building(what: str) -> Iterator[None]:
    """One builder at a time for each piece."""
    if not os.access(store(), os.W_OK):
        raise Unavailable(
            f"The shared toolbox in {store()} lacks a part that this call needs, and you may not add to it. Ask its "
            "owner to make the same call once, with this version of pqlab."
        )
    lock = filelock.FileLock(store() / f".{what}.lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        print("Waiting: another process is building the toolbox.", file=sys.stderr, flush=True)
        lock.acquire()
    try:
        yield
    except OSError as error:
        raise failed(str(error)) from error
    finally:
        lock.release()


@contextlib.contextmanager
def making(piece: Path) -> Iterator[Path]:
    """A path to fill, which becomes `piece` only when whole."""
    with owner.scratch(piece.parent) as folder:
        yield folder / piece.name
        (folder / piece.name).replace(piece)


@contextlib.contextmanager
def context(liboqs: Path | None = None) -> Iterator[Path]:
    """A copy of the sources, with this machine's certificate authorities and, if there is one, compiled liboqs."""
    import certifi

    with owner.scratch() as folder:
        for path in sources():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(paths.ENVIRONMENTS / path, folder / path)
        bundle = os.environ.get("REQUESTS_CA_BUNDLE") or ssl.get_default_verify_paths().cafile or certifi.where()
        shutil.copyfile(bundle, folder / "ca.crt")
        if liboqs and liboqs.exists():
            shutil.copyfile(liboqs, folder / "liboqs.tar")
        yield folder


def mirrors() -> dict[str, str]:
    """The package mirrors that this machine's apt, pip and cargo are set to use."""

    def ask(*argv: str) -> str:
        said = subprocess.run(argv, capture_output=True, text=True).stdout if shutil.which(argv[0]) else ""
        return said.partition("\n")[0]

    cargo = Path(os.environ.get("CARGO_HOME", "~/.cargo")).expanduser() / "config.toml"
    registries = tomllib.loads(cargo.read_text()).get("source", {}) if cargo.exists() else {}
    debian = ask("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian")
    found = {
        "DEBIAN_MIRROR": debian if debian.startswith("http") else "",
        "PIP_INDEX_URL": ask(sys.executable, "-m", "pip", "config", "get", "global.index-url"),
        "CARGO_MIRROR": registries.get(registries.get("crates-io", {}).get("replace-with"), {}).get("registry", ""),
    }
    chosen = {key: os.environ.get(key) or value for key, value in found.items()}
    # A password would stay in the toolbox, which people share.
    return {key: re.sub(r"//[^/]*@", "//", value) for key, value in chosen.items() if value}


def proxies() -> dict[str, str]:
    return {f"{scheme}_proxy": url for scheme, url in urllib.request.getproxies_environment().items()}


def follow(what: str, lines: Iterable[str]) -> str:
    """Shows a build's progress, and returns its last lines."""
    print(f"Toolbox: {what}", file=sys.stderr, flush=True)
    tail: deque[str] = deque(maxlen=25)
    with tqdm(bar_format="  {elapsed} {desc:70.70}", leave=False, disable=progress.unseen(), mininterval=0.5) as bar:
        for line in filter(None, map(str.strip, lines)):
            tail.append(line[:500])  # a linker's command can fill screens
            bar.set_description_str(line, refresh=False)
            bar.update()
    return "\n".join(tail)


def failed(tail: str) -> HostError:
    return HostError(
        f"The toolbox build failed:\n{tail}\nIt needs Debian's packages, PyPI and crates.io, and 3 GB of disk. "
        "Finished stages are kept: mend the cause and run the same command again."
    )


def build_step(
    what: str, argv: Sequence[str | Path], cwd: Path | None = None, env: dict[str, str] | None = None
) -> None:
    with subprocess.Popen(
        argv,
        cwd=cwd,
        env=env,
        errors="replace",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        try:
            tail = follow(what, process.stdout or ())
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        raise failed(tail)


def bootstrap_obstacle() -> str | None:
    """Why Debian cannot be bootstrapped on this machine, with the fix."""
    if not shutil.which("apt-get"):
        return "bootstrapping Debian needs apt. Use Docker, or `pqlab toolbox load` a file saved on another machine"
    if os.getuid() == 0:
        return None
    import pwd

    user, subuid = pwd.getpwuid(os.getuid()).pw_name, Path("/etc/subuid")
    if not shutil.which("newuidmap"):
        return "bootstrapping without root needs newuidmap: `sudo apt install uidmap`"
    if not subuid.exists() or not re.search(f"^({re.escape(user)}|{os.getuid()}):", subuid.read_text(), re.MULTILINE):
        fix = "sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 $USER"
        return f"bootstrapping without root needs subordinate ids: `{fix}`"
    return None


def bootstrap(arch: str) -> Path:
    """Debian with every package of the toolbox, as a tar file, made with no image registry."""
    tar = system_tar(arch)
    with building(tar.name):
        if not tar.exists():
            run_bootstrap(arch, tar)
    return tar


def run_bootstrap(arch: str, tar: Path, bare: bool = False) -> None:
    """With `bare`, only what Debian's own image holds."""
    if obstacle := bootstrap_obstacle():
        raise Unavailable(f"The toolbox cannot be built here: {obstacle}.")
    foreign = arch != debian_arch(platform.machine())
    if foreign and not Path(f"/proc/sys/fs/binfmt_misc/qemu-{MACHINES[arch]}").exists():
        raise Unavailable(f"Building for {arch} here needs its emulator: `sudo apt install qemu-user-static`.")
    with context() as folder, making(tar) as partial:
        (folder / "tmp").mkdir()
        (folder / "tmp").chmod(0o1777)
        # As root, mmdebstrap's mounts and processes end with these namespaces, however it is stopped.
        private = ["unshare", "--mount-proc", "--pid", "--kill-child"] if os.getuid() == 0 else []
        command: list[str | Path] = [*private, "sh", "bootstrap.sh", arch, partial, "bare" if bare else "whole"]
        env = os.environ | mirrors() | {"TMPDIR": str(folder / "tmp")}
        what = f"for {arch}, under emulation (about 15 minutes)" if foreign else "(about 2 minutes)"
        try:
            build_step(f"installing Debian 13 {what}", command, folder, env)
        except HostError as error:  # this step only fetches, so a reader who is offline gets the recordings
            raise Unavailable(str(error)) from None
