"""For tests marked `guest`, which run only in the machine that tests/vm/run boots.

They start as root, one at a time, and may change the guest's sysctls, cgroups and mounts, provided
that they put them back.
"""

from pathlib import Path

import pytest

ORDINARY_ID = 61234
USER_CGROUP = Path("/sys/fs/cgroup/user")


@pytest.fixture
def as_user(host):
    """`under=as_user()` gives the host's files to the ordinary user, and runs as that user."""

    def become():
        owner = f"{ORDINARY_ID}:{ORDINARY_ID}"
        host.native("chown", "-hR", owner, host.root).check_returncode()
        return ["/run/guest/as-user"]

    return become


@pytest.fixture
def sysctl():
    """Returns a function that changes a setting until the test ends."""
    before = {}

    def change(name, value):
        path = Path("/proc/sys", name.replace(".", "/"))
        before.setdefault(path, path.read_text())
        path.write_text(str(value))

    yield change
    for path, value in before.items():
        path.write_text(value)
