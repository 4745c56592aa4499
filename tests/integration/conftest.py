import subprocess
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import Host  # noqa: E402


@pytest.fixture
def scratch():
    """Where the host's folders are made. A test may give its own."""
    return "/tmp"


@pytest.fixture
def host(scratch):
    # Short, so that a Unix socket's path fits below it, and open, so that root can change user.
    root = Path(tempfile.mkdtemp(prefix="corral-test-", dir=scratch)).resolve()
    root.chmod(0o755)
    user = Host(root)
    try:
        yield user
        user.close()
    finally:
        subprocess.run(["chmod", "-R", "u+rwX", root], check=False)
        subprocess.run(["rm", "-rf", "--one-file-system", root], check=True)
