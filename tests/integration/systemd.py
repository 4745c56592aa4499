"""Boots the real systemd in namespaces of the guest's, with just enough units to run one script."""

from harness import write

NOBODY = 65534
RUNTIME = f"/run/user/{NOBODY}"
BARE = "[Unit]\nDefaultDependencies=no\n"

BOOT = """
mount -t proc proc /proc
umount /sys/fs/cgroup
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t tmpfs -o mode=755 run /run
export container=test SYSTEMD_GENERATOR_PATH=/none SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/none
SYSTEMD_UNIT_PATH=$1:/run/systemd/transient exec /lib/systemd/systemd --unit=job.service
"""


def write_bus(folder, kind, socket):
    write(folder / "dbus.socket", f"{BARE}[Socket]\nListenStream={socket}\n")
    write(
        folder / "dbus.service",
        f"{BARE}Requires=dbus.socket\n[Service]\nType=notify\nTimeoutSec=infinity\n"
        f"ExecStart=dbus-daemon --{kind} --address=systemd: --nofork --nopidfile\n",
    )


def run(host, cgroup, script):
    """Runs the script as root, in a service. `nobody` has a manager, which it is not in."""
    system, user, log = host.outside / "system", host.outside / "user", host.outside / "log"
    write_bus(system, "system", "/run/dbus/system_bus_socket")
    write_bus(user, "session", f"{RUNTIME}/bus")
    write(user / "default.target", f"{BARE}Requires=dbus.service\nAfter=dbus.service\n")
    write(
        system / "manager.service",
        f"{BARE}Requires=dbus.service\nAfter=dbus.service\n[Service]\nType=notify\nUser={NOBODY}\n"
        f"TimeoutSec=infinity\nDelegate=memory pids\nRuntimeDirectory=user/{NOBODY}\n"
        f"Environment=XDG_RUNTIME_DIR={RUNTIME}\n"
        f"Environment=SYSTEMD_UNIT_PATH={user}:{RUNTIME}/systemd/transient\n"
        "ExecStart=/lib/systemd/systemd --user\n",
    )
    write(
        system / "job.service",
        f"{BARE}Wants=manager.service\nAfter=manager.service\n"
        "SuccessAction=exit-force\nFailureAction=exit-force\n"
        f"[Service]\nType=oneshot\nStandardOutput=file:{log}\nWorkingDirectory={host.workspace}\n"
        f"Environment=HOME={host.home}\nExecStart=sh {write(host.outside / 'job', script)}\n",
    )
    host.native(
        "unshare", "-pmf", *cgroup.entry(), "unshare", "-C", "sh", "-ec", BOOT, "sh", system
    )
    return log.read_text()
