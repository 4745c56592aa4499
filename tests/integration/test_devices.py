"""--device and the gpu preset. Every device here is /dev/zero, renamed in a mock /dev."""

import json
import os
import pty
import socket

import pytest
from harness import CORRAL, write

READ = "head -c2 {} | od -An -tx1"
ZEROS = " 00 00\n"


def with_devices(host, *names, then=":"):
    """A command under which /dev has the usual devices, and those."""
    mock = host.root / "dev"
    script = f"""
        mkdir -p {mock}; mount -t tmpfs mock {mock}; cd {mock}; mkdir shm pts
        for name in null zero full random urandom tty; do
            touch $name; mount --bind /dev/$name $name
        done
        for name in {" ".join(names)}; do
            mkdir -p $(dirname $name); touch $name; mount --bind /dev/zero $name
        done
        {then}; mount --rbind {mock} /dev; cd {host.workspace}; exec "$@"
    """
    return ["unshare", "-Urm", "sh", "-ec", script, "sh"]


def test_one_device_is_passed_through_and_no_other(host):
    under = with_devices(host, "bus/one", "bus/two")
    script = READ.format("/dev/bus/one") + "; echo x > /dev/bus/one && ls /dev/bus"
    done, report = host.report("sh", "-c", script, flags=["--device", "/dev/bus/one"], under=under)
    assert (done.stdout, done.stderr) == (ZEROS + "one\n", "")
    assert any("/dev/bus/one" in caveat["text"] for caveat in report["evidence"]["caveats"])
    assert "No such file" in host.sh(script, under=under).stderr


def test_a_passed_devices_node_cannot_be_changed(host):
    done = host.run(
        "touch", "/dev/one", flags=["--device", "/dev/one"], under=with_devices(host, "one")
    )
    assert "Read-only file system" in done.stderr


def test_a_device_works_by_its_link_and_the_digest_has_its_real_name(host):
    under = with_devices(host, "one", "two", then="mkdir by-id; ln -s ../one by-id/maker")

    def digest(*paths):
        flags = [word for path in paths for word in ("--device", path)]
        return host.report("true", flags=flags, under=under)[1]["policy_digest"]

    link = "/dev/by-id/maker"
    assert host.sh(READ.format(link), flags=["--device", link], under=under).stdout == ZEROS
    assert digest("/dev/two", link, "/dev/one") == digest("/dev/one", "/dev/tw*") != digest(link)


@pytest.mark.parametrize(
    ("path", "cause", "remedy"),
    [
        ("/dev/no-such-device", "No such file", "end the path with *"),
        ("/dev", "is not a device", "each device in it"),
        ("/etc/passwd", "is not a device", "--read"),
        ("socket", "is not a device", "--allow-socket"),
        ("link", "a folder that commands can write", "its path in /dev"),
        ("/dev/ptmx", "one of the host's terminals", "outside the sandbox"),
        ("/dev/*/x", "only a device's own name", "name its folder"),
    ],
)
def test_what_is_no_device_to_pass_refuses_the_run(host, path, cause, remedy):
    (host.workspace / "link").symlink_to("/dev/zero")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(host.workspace / "socket"))
    done = host.run("echo", "ran", flags=["--device", path])
    assert (done.returncode, done.stdout) == (125, "")
    assert cause in done.stderr and remedy in done.stderr
    assert host.run("echo", "ran", flags=["--device", "/dev/zero"]).stdout == "ran\n"


def test_the_hosts_terminal_is_never_passed_through(host):
    master, slave = pty.openpty()
    with os.fdopen(master), os.fdopen(slave):
        for path in os.ttyname(slave), os.ttyname(slave) + "*":
            done = host.run("true", flags=["--device", path])
            assert done.returncode == 125 and "one of the host's terminals" in done.stderr


def test_a_missing_device_is_told_its_option(host):
    under = with_devices(host, "one")
    for arguments in (
        ["run", "--explain", "--", "head", "-c1", "/dev/one"],
        ["decide", "file", "write", "/dev/one"],
    ):
        done = host.corral(*arguments, under=under)
        assert done.returncode == 1 and "--device /dev/one" in done.stdout + done.stderr
        done = host.corral(arguments[0], "--device", "/dev/one", *arguments[1:], under=under)
        assert (done.returncode, done.stderr) == (0, "")
    assert "--device" in host.run("true", flags=["--write", "/dev/one"], under=under).stderr


def test_a_session_and_its_read_only_executions_have_the_device(host):
    script = f"""
        id=$("$0" session start --device /dev/one)
        for option in "" --read-only; do
            "$0" session exec $id $option -- sh -c '{READ.format("/dev/one")}'
        done
        "$0" session close $id
    """
    done = host.native(*with_devices(host, "one"), "sh", "-c", script, CORRAL)
    assert (done.stdout, done.stderr) == (ZEROS * 2, "")


def test_the_gpu_preset_passes_what_computes_and_not_the_display(host):
    wanted = ["dri/renderD128", "kfd", "nvidia-uvm", "nvidia0", "nvidiactl"]
    under = with_devices(host, *wanted, "dri/card0", "nvidia-caps/nvidia-cap1")
    script = "cd /dev; ls -d dri/* kfd nvidia*; test -d /sys/devices/system -a ! -e /sys/kernel"
    done = host.sh(script, flags=["--preset", "gpu"], under=under)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, wanted, "")


def test_absent_devices_are_skipped_and_none_at_all_is_said(host):
    done, report = host.report("true", flags=["--preset", "gpu"], under=with_devices(host, "kfd"))
    assert (done.returncode, done.stderr, report["notices"]) == (0, "", [])
    done, report = host.report("true", flags=["--preset", "gpu"], under=with_devices(host))
    assert done.returncode == 0 and "no device that matches /dev/nvidia*" in done.stderr
    assert [notice["kind"] for notice in report["notices"]] == ["no_device"]


def test_the_number_of_devices_has_a_limit(host):
    for count, code in (64, 0), (65, 1):
        policy = write(host.root / "policy.json", json.dumps({"devices": ["/dev/zero"] * count}))
        assert host.corral("policy", "check", policy).returncode == code
