"""An arm64 Debian machine under qemu-system, with Docker and sshd and no way out to any network.

Its packages are only unpacked, which needs no emulator. Its disk stays in the cache, with the images built on it.
"""

import contextlib
import re
import shutil
import socket
import subprocess
import time
import zlib
from pathlib import Path

from pqlab.common import paths
from pqlab.hosts import owner, toolbox

TOOLS = ("qemu-system-aarch64", "mmdebstrap", "depmod", "cpio", "mke2fs", "ssh")
PACKAGES = "base-files,busybox-static,coreutils,dash,docker.io,kmod,linux-image-cloud-arm64,openssh-server"
KERNEL_OPTIONS = (
    "console=ttyAMA0 loglevel=1 panic=-1 mitigations=off ipv6.disable=1 sysctl.kernel.perf_event_paranoid=2"
)
FIRST_INIT = """#!/busybox sh
for module in /modules/*; do /busybox insmod $module; done
/busybox mkdir /disk
/busybox mount -t devtmpfs dev /disk
/busybox mount -t ext4 /disk/vda /disk
exec /busybox switch_root /disk /init
"""
FILES = {
    "etc/passwd": "root:*:0:0::/:/bin/sh\nsshd:*:100:100::/run/sshd:/bin/false\nlab:*:1000:1000::/:/bin/sh\n",
    "etc/group": "root:x:0:\ndocker:x:101:lab\nlab:x:1000:\n",
    "etc/hosts": "127.0.0.1 localhost\n",
    "etc/resolv.conf": "",
    "etc/ssh/sshd_config": "HostKey /etc/ssh/host\nAuthorizedKeysFile /etc/ssh/user.pub\nStrictModes no\n",
    "init": """#!/bin/sh
export PATH=/usr/sbin:/usr/bin
for each in proc:/proc sysfs:/sys devtmpfs:/dev tmpfs:/run cgroup2:/sys/fs/cgroup; do
    busybox mount -t ${each%:*} none ${each#*:}
done
mkdir -p /dev/pts /run/sshd
busybox mount -t devpts none /dev/pts
modprobe -a virtio_net tun
busybox ip link set lo up
busybox ip link set eth0 up
busybox ip addr add 10.0.2.15/24 dev eth0
/usr/sbin/sshd -e
containerd &
until [ -S /run/containerd/containerd.sock ]; do sleep 1; done
dockerd --containerd /run/containerd/containerd.sock --ip6tables=false
""",
}


def run(*argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def _make(folder):
    with owner.scratch() as scratch:
        root, first = scratch / "root", scratch / "first"
        keys = shutil.copytree(paths.ENVIRONMENTS / "keys", scratch / "keys")
        mirror = [f"deb {url} trixie main" for key, url in toolbox.mirrors().items() if key == "DEBIAN_MIRROR"]
        options = ["--variant=extract", "--architectures=arm64", "--skip=check/qemu", f"--keyring={keys}"]
        run("mmdebstrap", "--quiet", *options, f"--include={PACKAGES}", "trixie", root, *mirror)
        for name, text in FILES.items():
            (root / name).write_text(text)
        (root / "init").chmod(0o755)
        (root / "usr/sbin/iptables").symlink_to("iptables-nft")
        for key in ("host", "user"):
            run("ssh-keygen", "-qN", "", "-t", "ed25519", "-f", folder / key)
        for key in ("host", "user.pub"):
            shutil.copy(folder / key, root / "etc/ssh")
        (kernel,) = root.glob("boot/vmlinuz-*")
        version = kernel.name.removeprefix("vmlinuz-")
        shutil.copy(kernel, folder / "kernel")
        run("depmod", "--basedir", root, version)
        needed = run("modprobe", "-d", root, "-S", version, "--show-depends", "-a", "virtio_pci", "virtio_blk", "ext4")
        (first / "modules").mkdir(parents=True)
        for number, module in enumerate(dict.fromkeys(re.findall(r"^insmod (\S+)", needed, re.MULTILINE))):
            shutil.copy(module, first / "modules" / f"{number:02}-{Path(module).name}")
        shutil.copy(root / "usr/bin/busybox", first)
        (first / "init").write_text(FIRST_INIT)
        (first / "init").chmod(0o755)
        names = "\n".join(str(path.relative_to(first)) for path in sorted(first.rglob("*")))
        run("cpio", "--quiet", "--create", "--format=newc", "-O", folder / "initrd", input=names, cwd=first)
        run("mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk", "12G")


@contextlib.contextmanager
def running(work):
    """Yields an ssh config in which `pi` is the guest. It boots without IPv6, as hardened machines do."""
    folder = paths.cache() / "test-engines" / f"arm-{zlib.crc32(repr([PACKAGES, FIRST_INIT, FILES]).encode()):x}"
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        with toolbox.making(folder) as partial:
            partial.mkdir()
            _make(partial)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    config, console = work / "ssh_config", work / "console"
    (work / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    config.write_text(
        f"Host pi\n HostName 127.0.0.1\n Port {port}\n IdentityFile {folder}/user\n IdentitiesOnly yes\n"
        f" UserKnownHostsFile {work}/known\n"
    )
    console.touch()
    command = [
        *("qemu-system-aarch64", "-accel", "tcg", "-machine", "virt", "-cpu", "cortex-a76", "-smp", "2", "-m", "3072"),
        *("-display", "none", "-serial", f"file:{console}", "-no-reboot"),
        *("-kernel", folder / "kernel", "-initrd", folder / "initrd"),
        *("-append", KERNEL_OPTIONS),
        *("-drive", f"file={folder}/disk,format=raw,if=virtio,cache=unsafe"),
        *("-netdev", f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"),
        *("-device", "virtio-net-pci,netdev=net,romfile="),
    ]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as qemu:
        try:
            deadline = time.monotonic() + 900
            while "API listen on" not in console.read_text():
                assert qemu.poll() is None and time.monotonic() < deadline, console.read_text()[-3000:]
                time.sleep(2)
            try:
                yield config
            finally:
                run("ssh", "-F", config, "lab@pi", "sync")
        finally:
            qemu.terminate()
