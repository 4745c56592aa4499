"""`corral doctor` names what is missing and how to mend it, and a failed run says the same.

Each broken machine is staged in namespaces of the test's own, so no real setting changes.
"""

import json
import shutil
from subprocess import PIPE

import pytest
from harness import CORRAL, HANG, program, write

FAULT = program("fault")
NO_NAMESPACES = [FAULT, "clone3=EPERM", "--"]
AS_A_USER = ["unshare", "--map-user=1000", "--map-group=1000"]


def staged(script):
    return ["unshare", "-Urm", "sh", "-ec", f'{script}; exec "$@"', "sh"]


def with_limit(name, value):
    return staged(f"echo {value} > /proc/sys/user/max_{name}_namespaces")


def with_mock_setting(name, value, errno="EPERM"):
    script = f"mount -t tmpfs mock /proc/sys/kernel; echo {value} > /proc/sys/kernel/{name}"
    return [*staged(script), *AS_A_USER, FAULT, f"clone3={errno}", "--"]


BROKEN = {
    "switched_off": (with_limit("user", 0), "are switched off", "user.max_user_namespaces="),
    "used_up": ([*with_limit("user", 1), "unshare", "-Ur"], "are used up", "sysctl -w user."),
    "no_network_namespaces": (with_limit("net", 0), "are switched off", "max_net_namespaces="),
    "off_for_ordinary_users": (
        with_mock_setting("unprivileged_userns_clone", 0),
        "switched off for ordinary users",
        "kernel.unprivileged_userns_clone=1",
    ),
    "apparmor": (
        with_mock_setting("apparmor_restrict_unprivileged_userns", 1, "EACCES"),
        "AppArmor restricts user namespaces",
        "kernel.apparmor_restrict_unprivileged_userns=0",
    ),
    "masked_proc": (
        staged("mount --bind /dev/null /proc/uptime"),
        "partly masked (/proc/uptime is covered)",
        "systempaths=unconfined",
    ),
    "root_without_capabilities": (
        [*staged(":"), "setpriv", "--bounding-set=-setfcap"],
        "root lacks CAP_SETFCAP",
        "as an ordinary user",
    ),
    "filter_on_clone": (NO_NAMESPACES, "a seccomp filter around Corral", "seccomp=unconfined"),
    "filter_on_mounts": (
        [FAULT, "fsopen=ENOSYS", "--"],
        "a seccomp filter around Corral",
        "seccomp=unconfined",
    ),
    "old_kernel": (
        ["setarch", "--uname-2.6", FAULT, "fsopen=ENOSYS", "--"],
        "Linux 2.6, is too old",
        "Linux 5.15 or later",
    ),
}


def examine(host, under=()):
    done = host.corral("doctor", "--json", under=under)
    answer = json.loads(done.stdout)
    assert done.returncode == (0 if answer["ok"] else 1)
    return answer["ok"], {check["name"]: check for check in answer["checks"]}


@pytest.mark.parametrize(
    "under",
    [[], with_limit("user", 1), [*staged(":"), *AS_A_USER], [FAULT, "clone3=ENOSYS", "--"]],
    ids=["plain", "one_namespace_left", "in_a_container", "no_clone3"],
)
def test_doctor_proves_that_a_sandbox_works(host, under):
    ok, checks = examine(host, under)
    assert ok
    for name in "kernel", "sandbox", "filesystem", "network", "detached_child", "nested_attempt":
        assert checks[name]["status"] == "ok"
    assert host.run("true", under=under).returncode == 0


def test_doctor_ends_with_a_plain_answer(host):
    assert host.corral("doctor").stdout.endswith("Sandboxes work on this machine.\n")
    broken = host.corral("doctor", under=NO_NAMESPACES).stdout
    assert "remedy: " in broken
    assert broken.endswith("Sandboxes do not work here yet.\n")


@pytest.mark.parametrize("machine", BROKEN)
def test_doctor_and_a_failed_run_name_the_cause_and_the_remedy(host, machine):
    under, cause, remedy = BROKEN[machine]
    ok, checks = examine(host, under)
    sandbox = checks["sandbox"]
    assert (ok, sandbox["status"]) == (False, "failed")
    assert cause in sandbox["detail"]
    assert remedy in sandbox["remedy"]

    done, report = host.report("touch", "ran", under=under)
    assert (done.returncode, report["outcome"]) == (125, "setup_failed")
    assert sandbox["detail"] in done.stderr
    assert sandbox["remedy"] in done.stderr
    assert not (host.workspace / "ran").exists()


def test_doctor_names_the_apparmor_profile_that_was_installed_with_it(host):
    (host.outside / "bin").mkdir()
    doctor = [*BROKEN["apparmor"][0], shutil.copy(CORRAL, host.outside / "bin"), "doctor"]
    assert "cmake --install" in host.native(*doctor).stdout
    profile = write(host.outside / "share/corral/apparmor/corral")
    assert f"sudo cp {profile} /etc/apparmor.d/ && " in host.native(*doctor).stdout


def test_doctor_says_what_it_could_not_check(host):
    checks = examine(host, NO_NAMESPACES)[1]
    del checks["kernel"], checks["sandbox"]
    assert {"filesystem", "detached_child", "nested_attempt"} <= set(checks)
    assert {check["status"] for check in checks.values()} == {"not_checked"}


def test_doctor_fails_a_boundary_that_is_not_in_force(host):
    ok, checks = examine(host, [FAULT, "seccomp=0", "--"])
    assert (ok, checks["seccomp"]["status"], checks["network"]["status"]) == (False, "failed", "ok")


def test_doctor_only_warns_about_missing_landlock(host):
    ok, checks = examine(host, [FAULT, "landlock_create_ruleset=ENOSYS", "--"])
    assert (ok, checks["landlock"]["status"]) == (True, "warning")


def test_doctor_changes_no_setting(host):
    look = "cat /proc/sys/user/* /proc/self/mountinfo; ls -AR ~"
    script = f'before=$({look}); "$0" doctor && [ "$({look})" = "$before" ]'
    assert host.native(*staged(":"), "sh", "-c", script, CORRAL).returncode == 0


def test_doctor_gives_up_on_a_stuck_sandbox(host):
    doctor = host.spawn(FAULT, "pivot_root=stall", "--", CORRAL, "doctor", stdin=PIPE)
    assert doctor.wait(HANG) == 1
    assert "did not start and close in time" in doctor.stdout.read()
