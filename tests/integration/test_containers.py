"""Corral inside an OCI container that crun starts, set up as Docker and Kubernetes do it."""

import json
import os
from pathlib import Path

import pytest
from guest import ORDINARY_ID
from harness import BIN, write

pytestmark = pytest.mark.guest

# What Docker's manual gives as the defaults.
CAPABILITIES = """
    AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID
    SETPCAP SETUID SYS_CHROOT
"""
MASKED = {
    "maskedPaths": ["/proc/acpi", "/proc/kcore", "/proc/keys", "/proc/timer_list"],
    "readonlyPaths": ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"],
}
NO_CLONE3 = {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": 38}
NO_USER_NAMESPACES = {
    "names": ["clone", "unshare"],
    "action": "SCMP_ACT_ERRNO",
    "args": [{"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": 1 << 28, "valueTwo": 1 << 28}],
}

# It writes in the workspace, and can neither see beside it nor make a namespace.
CONFINED = "touch made && ! test -e ../../../outside && ! unshare -U true 2>/dev/null"


def contained(host, script, uid=0, capabilities=CAPABILITIES, masks=None, rules=(NO_CLONE3,)):
    """Runs a script in a container made of this machine's programs, where `corral` is on PATH."""
    bundle = host.root / "bundle"
    root = bundle / "rootfs"
    if not root.exists():
        root.mkdir(parents=True)
        for link in filter(Path.is_symlink, Path("/").iterdir()):
            (root / link.name).symlink_to(link.readlink())

    def mount(kind, path, *options, source=None):
        return {
            "type": kind,
            "destination": str(path),
            "source": str(source or kind),
            "options": options,
        }

    held = [f"CAP_{name}" for name in capabilities.split()]
    config = {
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs"},
        "process": {
            "args": ["sh", "-ec", script],
            "cwd": str(host.workspace),
            "env": [f"{k}={v}" for k, v in {**host.env, "PATH": f"{BIN}:/usr/bin"}.items()],
            "user": {"uid": uid, "gid": uid},
            "capabilities": dict.fromkeys(
                ["bounding"] if uid else ["bounding", "effective", "permitted"], held
            ),
            "noNewPrivileges": True,
        },
        "mounts": [
            mount("proc", "/proc", "nosuid", "noexec", "nodev"),
            mount("tmpfs", "/dev", "nosuid", "mode=755"),
            mount("devpts", "/dev/pts", "nosuid", "noexec", "newinstance", "ptmxmode=0666"),
            mount("sysfs", "/sys", "nosuid", "noexec", "nodev", "ro"),
            mount("tmpfs", "/tmp", "mode=1777"),
            *[mount("bind", path, "bind", "ro", source=path) for path in ["/usr", "/etc", BIN]],
            *[mount("bind", path, "bind", source=path) for path in [host.home, host.outside]],
        ],
        "linux": {
            "namespaces": [{"type": kind} for kind in ["pid", "network", "ipc", "uts", "mount"]],
            "seccomp": {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules},
            **(masks or {}),
        },
    }
    write(bundle / "config.json", json.dumps(config))
    return host.native(
        "crun", "--root", bundle / "state", "run", "--bundle", bundle, host.root.name
    )


def test_corral_works_in_a_container_that_answers_clone3_with_enosys(host, as_user):
    as_user()
    done = contained(host, f"corral run -- sh -c '{CONFINED} && test -e /proc/1'", uid=ORDINARY_ID)
    assert done.returncode == 0, done.stderr
    assert (host.workspace / "made").exists()


def test_a_containers_masked_proc_needs_no_proc(host, as_user):
    as_user()
    script = f"""
        corral run -- touch ran || echo $?
        corral run --no-proc -- sh -c '{CONFINED} && ! test -e /proc'
    """
    done = contained(host, script, uid=ORDINARY_ID, masks=MASKED)
    assert (done.returncode, done.stdout) == (0, "125\n"), done.stderr
    assert "partly masked" in done.stderr and "--no-proc" in done.stderr
    assert os.listdir(host.workspace) == ["made"]


@pytest.mark.parametrize("masks", [None, MASKED], ids=["unmasked", "masked"])
def test_a_containers_root_works_in_another_users_workspace(host, masks):
    os.chown(host.workspace, ORDINARY_ID, ORDINARY_ID)
    option = "--no-proc" if masks else ""
    done = contained(host, f"corral run {option} -- sh -c '{CONFINED}'", masks=masks)
    assert done.returncode == 0, done.stderr
    assert (host.workspace / "made").stat().st_uid == ORDINARY_ID


@pytest.mark.parametrize(
    ("setting", "cause", "remedy"),
    [
        ({"rules": [NO_CLONE3, NO_USER_NAMESPACES]}, "a seccomp filter", "seccomp=unconfined"),
        ({"capabilities": ""}, "root lacks CAP_SETUID", "as an ordinary user"),
    ],
    ids=["default_filter", "root_without_capabilities"],
)
def test_a_container_that_is_too_tight_is_named(host, setting, cause, remedy):
    done = contained(host, "corral run -- touch ran", **setting)
    assert done.returncode == 125 and not (host.workspace / "ran").exists()
    assert cause in done.stderr and remedy in done.stderr
