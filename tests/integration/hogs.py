"""Programs that go over a limit. Each stops by itself, far short of harming the machine."""

from harness import HANG

MIB = 1 << 20


def python(source):
    return ["python3", "-IS", "-c", source]


def memory(mib, processes=1):
    """Each process fills memory of its own, and keeps it until it is killed."""
    return python(f"""
import os, time
for _ in range({processes - 1}):
    if not os.fork(): break
held = b'x' * ({mib} << 20)
time.sleep({HANG // 2})
""")


def forks(most):
    """Prints how many children it has, if it is refused one, and then fails."""
    return python(f"""
import os, time
for count in range({most}):
    try:
        if not os.fork(): break
    except BlockingIOError:
        print(count, flush=True)
        os._exit(3)
time.sleep({HANG // 2})
""")


def spin(seconds, processes=1):
    """Each process uses that much CPU time."""
    return python(f"""
import os, time
children = []
for _ in range({processes}):
    children.append(os.fork())
    if not children[-1]:
        while time.process_time() < {seconds}: pass
        os._exit(0)
for child in children: os.waitpid(child, 0)
""")


def verdict(report):
    return report["outcome"], report.get("limit"), report["exit_code"]
