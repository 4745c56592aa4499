"""The same random file operations, natively and through the broker, must come out the same."""

import os
import stat

import pytest
from harness import write

# Prints one line for each operation. No link leads to the top, so ".." never leaves the tree.
DRIVER = r"""
import ctypes, errno, fcntl, os, random, re, sys
top, seed, count = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
libc = ctypes.CDLL(None, use_errno=True)
rng = random.Random(seed)
pick, CWD, NOFOLLOW, held = rng.choice, -100, 0x100, []

# Root has no capabilities in a sandbox, so it has none here.
assert libc.capset((ctypes.c_int * 2)(0x20080522, 0), (ctypes.c_int * 6)()) == 0
os.chdir(top)

def c(name, *arguments):
    said.append(f"{name}{[a for a in arguments if isinstance(a, (str, int))]}")
    result = getattr(libc, name)(*(a.encode() if isinstance(a, str) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), name)
    return result

def name():
    return pick("ddefglmnxy")

def path():
    a, b = name(), name()
    return pick([a] * 8 + [f"d/{a}"] * 4 + [f"{top}/{a}", f"{a}/{b}", f"./{a}", f"{a}/", f"l/{a}",
                f"d//{a}/", f"{a}/.", f"{a}/./", f"{a}/../{b}", f"d/./{a}"])

def keep(fd):
    held.append(fd)
    return fd

def at():
    if rng.random() < 0.8:
        return CWD, path()
    return keep(c("open", pick("del"), os.O_PATH)), pick([name(), name(), "../" + name()])

def mode():
    return pick([0o755] * 4 + [0o777, 0o700, 0o644, 0o555, 0o300, 0o2775])

def describe(s):
    # Not the count of links, since a name in the trash is still one.
    return oct(s.st_mode), s.st_size if s.st_mode >> 12 == 8 else 0

def do_open():
    flags = pick([os.O_RDONLY, os.O_WRONLY, os.O_RDWR])
    for flag, odds in dict(CREAT=.5, EXCL=.2, TRUNC=.2, APPEND=.2, CLOEXEC=.5, NOFOLLOW=.15,
                           DIRECTORY=.06, NONBLOCK=.1, SYNC=.02, NOATIME=.1, PATH=.04,
                           TMPFILE=.06).items():
        flags |= getattr(os, "O_" + flag) * (rng.random() < odds)
    fd = keep(c("openat", *at(), flags, mode()))
    seen = fd, fcntl.fcntl(fd, fcntl.F_GETFL), os.get_inheritable(fd), describe(os.fstat(fd))
    said.append(str(seen))
    return os.write(fd, b"%d" % step) if flags & 3 else os.read(fd, 99)

def do_temporary():
    fd = keep(c("open", pick(".de"), os.O_TMPFILE | os.O_RDWR | pick([0, 0, os.O_EXCL]), mode()))
    os.write(fd, b"temporary")
    return c("linkat", CWD, f"/proc/self/fd/{fd}", *at(), 0x400)

def reading():
    return keep(c("open", path(), os.O_RDONLY))

def do_stat():
    folder, file = at()
    said.append(f"stat {file}")
    return describe(os.stat(file, dir_fd=folder, follow_symlinks=pick([True, False])))

def do_times():
    folder, file, follow = *at(), pick([True, False])
    said.append(f"utime {file}")
    os.utime(file, (step, step), dir_fd=folder, follow_symlinks=follow)
    return os.stat(file, dir_fd=folder, follow_symlinks=follow).st_mtime

def fetch(function, *arguments):
    buffer = (ctypes.c_char * 999)()
    return buffer[:c(function, *arguments, buffer, ctypes.c_size_t(999))]

operations = [do_open] * 6 + [do_temporary, do_stat, do_times,
    lambda: os.umask(pick([0, 0o022, 0o027, 0o077])),
    lambda: c("mkdirat", *at(), mode()),
    lambda: c("mkdir", path(), mode()),
    lambda: c("rmdir", path()),
    lambda: c("unlink", path()),
    lambda: c("unlinkat", *at(), pick([0, 0x200])),
    lambda: c("rename", path(), path()),
    lambda: c("renameat2", *at(), *at(), pick([0, 1, 1, 2, 2, 3])),
    lambda: c("linkat", *at(), *at(), pick([0, 0x400])),
    lambda: c("symlinkat", pick([name(), f"d/{name()}", f"{name()}/", f"{top}/{name()}"]), *at()),
    lambda: c("fchmodat", *at(), mode(), pick([0, 0, NOFOLLOW])),
    lambda: c("fchmod", reading(), mode()),
    lambda: c("futimens", reading(), None),
    lambda: c(pick(["setxattr", "lsetxattr"]), path(), "user.k", str(step), 1, pick([0, 1, 2])),
    lambda: c("fsetxattr", reading(), "user.k", "f", 1, 0),
    lambda: c("removexattr", path(), "user.k"),
    lambda: fetch(pick(["getxattr", "lgetxattr"]), path(), "user.k"),
    lambda: fetch("readlinkat", *at()),
    lambda: c("truncate", path(), ctypes.c_long(pick([0, 3, 50, -1]))),
    lambda: c("faccessat", *at(), rng.randrange(8), pick([0, NOFOLLOW])),
]
for step in range(count):
    said = []
    try:
        result = pick(operations)()
    except OSError as error:
        result = errno.errorcode[error.errno]
        # Each granted folder is a mount, and the kernel compares those before it sees the dots.
        if re.search(r"rename.*/\./?'", str(said)) and result in ("EXDEV", "EBUSY", "EEXIST"):
            result = "refused"
    print(step, *said, "->", result)
    while held:
        os.close(held.pop())
"""


def snapshot(path):
    """Everything about a tree that the operations can change. It opens up what they locked."""
    status = path.lstat()
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(path)
    path.chmod(0o700)
    attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    if stat.S_ISDIR(status.st_mode):
        content = {child.name: snapshot(child) for child in path.iterdir()}
    else:
        content = path.read_bytes()
    path.chmod(stat.S_IMODE(status.st_mode))
    return oct(status.st_mode), attributes, content


def outcome(host, top, run, source, *arguments):
    """Plants a tree, runs the source on it, and moves it aside for the next."""
    for name in "f", "g", "d/f", "d/d/g":
        write(top / name, name)
    (top / "e").mkdir()
    (top / "l").symlink_to("d")
    (top / "m").symlink_to("f")
    done = run("python3", "-ISc", source, top, *arguments)
    assert done.returncode == 0, done.stderr
    tree = snapshot(top)
    top.rename(host.root / f"used-{len(os.listdir(host.root))}")
    return done.stdout.splitlines(), tree


def compare(host, top, rule, flags, source, *arguments):
    flags = [*host.policy({"files": [{"path": str(top), **rule}]}), *flags]
    lines, tree = outcome(host, top, host.native, source, *arguments)
    brokered, brokered_tree = outcome(
        host, top, lambda *command: host.run(*command, flags=flags), source, *arguments
    )
    for line, brokered_line in zip(lines, brokered):
        assert brokered_line == line, f"{brokered_line}, but natively {line}"
    assert len(brokered) == len(lines)
    assert brokered_tree == tree
    return lines


RECYCLE = {"action": "allow", "modifiers": ["recycle"]}
ASK_TO_WRITE = {"action": "ask", "ops": ["write"]}
SEEDS = range(int(os.environ.get("CORRAL_SEEDS", "4")))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("place", ["workspace", "outside"])
def test_a_tree_with_a_modifier_behaves_natively(host, place, seed):
    seed += 1000 * (place == "outside")
    lines = compare(host, getattr(host, place) / "tree", RECYCLE, [], DRIVER, seed, 1500)
    assert {"0", "EEXIST", "EISDIR", "ENOENT", "ENOTDIR"} <= {line.split()[-1] for line in lines}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_tree_whose_writes_are_each_approved_once_behaves_natively(host, seed):
    # Few enough operations for their questions to stay under the rate limit.
    compare(host, host.workspace / "tree", ASK_TO_WRITE, ["--approver", "true"], DRIVER, seed, 100)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_tree_that_is_granted_automatically_behaves_natively(host, seed):
    compare(host, host.outside / "tree", {"action": "ask"}, ["--auto-grant"], DRIVER, seed, 600)


CORNERS = r"""
import ctypes, errno, os, sys
libc = ctypes.CDLL(None, use_errno=True)
assert libc.capset((ctypes.c_int * 2)(0x20080522, 0), (ctypes.c_int * 6)()) == 0
os.chdir(sys.argv[1])
def call(number, *arguments):
    wide = (ctypes.c_long(a) if isinstance(a, int) else a for a in arguments)
    if libc.syscall(number, *wide) < 0:
        raise OSError(ctypes.get_errno(), "")
def openat2(path, *how):
    call(437, -100, path, (ctypes.c_uint64 * 3)(*how), 24)
for source in sys.argv[2:]:
    try:
        exec(source)
        print(source, "-> done")
    except OSError as error:
        print(source, "->", errno.errorcode[error.errno])
"""


def test_a_link_misses_its_source_before_it_finds_its_name_taken(host):
    calls = ["os.mkdir('new'); os.link('new/absent', 'f')", "os.link('g', 'f')"]
    top = host.outside / "tree"
    lines = compare(host, top, {"action": "ask"}, ["--auto-grant"], CORNERS, *calls)
    assert [line.split()[-1] for line in lines] == ["ENOENT", "EEXIST"]


def test_rare_calls_and_faulty_arguments_behave_natively(host):
    calls = [
        "os.unlink('n' * 256)",
        "os.rename('f', 'n' * 256)",
        "os.mkdir('n' * 255); os.rmdir('n' * 255)",
        "os.mkdir('shut', 0o600); open('shut/../through', 'w')",
        "os.rmdir('shut')",
        "os.mkdir('fixed', 0o500); os.rmdir('fixed')",
        "openat2(b'new', os.O_CREAT | os.O_WRONLY, 0o640)",
        "openat2(b'f', os.O_WRONLY | os.O_TRUNC, 0o640)",
        "openat2(b'f', os.O_WRONLY | os.O_TRUNC | 1 << 30)",
        "call(439, -100, b'f', os.W_OK, 1)",
        "call(439, os.open('f', 0), b'', os.W_OK, 0x1000)",
        "call(452, -100, b'g', 0o600, 0x100)",
        "call(452, -100, b'm', 0o600, 0x100)",
        "os.mkfifo('pipe'); os.close(os.open('pipe', os.O_RDWR)); os.unlink('pipe')",
        "os.chown('f', os.getuid(), os.getgid())",
        "os.setxattr('f', 'user.' + 'k' * 300, b'')",
        "os.open('f', os.O_WRONLY, dir_fd=os.open('l', os.O_PATH | os.O_NOFOLLOW))",
    ]
    compare(host, host.workspace / "tree", RECYCLE, [], CORNERS, *calls)
