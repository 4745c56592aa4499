"""Trees for the tests of undo: make a random one, damage it, and take its fingerprint.

Paths are bytes. All of it works for an ordinary user, whatever the modes in the tree.
"""

import contextlib
import errno
import hashlib
import os
import stat
import struct
from typing import NamedTuple

CHUNK = 1 << 20
BLOCK = 1 << 16
NAMES = [
    *(b"a", b"b", b"c", b"a.b", b"a-b", b".git", b".gitignore", b"Makefile", b"-rf", b" ", b"..."),
    *(b"line\nbreak", b"\x1b[2J", "naïve 名前".encode(), b"\xff\xfe", b"caf\xe9", b"n" * 255),
]
FILE_MODES = [0o644, 0o644, 0o600, 0o755, 0o444, 0o200, 0o000, 0o4755, 0o2750, 0o666]
FOLDER_MODES = [0o755, 0o755, 0o700, 0o555, 0o300, 0o600, 0o000, 0o1777, 0o2775]


class Node(NamedTuple):
    mode: str
    owner: tuple
    mtime_ns: int
    content: object = None
    xattrs: tuple = ()
    names: tuple = ()  # All that the file has in the tree, if that is more than one.


@contextlib.contextmanager
def opened(path):
    """Gives the owner every right to a file or a folder for a while."""
    mode = os.lstat(path).st_mode
    wanted = 0o700 if stat.S_ISDIR(mode) else 0o600 if stat.S_ISREG(mode) else 0
    shut = os.geteuid() != 0 and mode & wanted != wanted
    if shut:
        os.chmod(path, mode | wanted)
    try:
        yield
    finally:
        if shut:
            os.chmod(path, mode)


def extents(fd):
    """Where a file has data, as (start, end)."""
    end = 0
    while True:
        try:
            start = os.lseek(fd, end, os.SEEK_DATA)
        except OSError as error:
            assert error.errno == errno.ENXIO
            return
        end = os.lseek(fd, start, os.SEEK_HOLE)
        yield start, end


def content_of(path, status):
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(path)
    if not stat.S_ISREG(status.st_mode):
        return status.st_rdev
    with open(path, "rb", buffering=0) as file:
        return status.st_size, tuple(
            (start, hashlib.sha256(os.pread(file.fileno(), end - start, start)).hexdigest()[:16])
            for start, end in extents(file.fileno())
        )


def xattrs_of(path):
    names = sorted(os.listxattr(path, follow_symlinks=False))
    kept = [name for name in names if name.startswith(("user.", "system.posix_acl_"))]
    return tuple((name, os.getxattr(path, name)) for name in kept)


def fingerprint(root):
    """Every name from the root, which is b".", with all that a checkpoint promises to keep."""
    nodes, files = {}, {}

    def visit(path, name):
        status = os.lstat(path)
        with opened(path):
            nodes[name] = Node(
                stat.filemode(status.st_mode),
                (status.st_uid, status.st_gid),
                status.st_mtime_ns,
                content_of(path, status),
                xattrs_of(path),
            )
            files.setdefault(status.st_ino, []).append(name)
            for child in sorted(os.listdir(path)) if stat.S_ISDIR(status.st_mode) else ():
                visit(path + b"/" + child, child if name == b"." else name + b"/" + child)

    visit(os.fsencode(root), b".")
    for names in files.values():
        for name in names if len(names) > 1 else ():
            nodes[name] = nodes[name]._replace(names=tuple(names))
    return nodes


def remove(path):
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        os.unlink(path)
        return
    os.chmod(path, 0o700)
    for child in os.listdir(path):
        remove(os.path.join(path, child))
    os.rmdir(path)


def access_list(user, rights):
    """The value of a system.posix_acl_ attribute that gives one more user some rights."""
    nobody = 0xFFFFFFFF
    entries = [(1, 7, nobody), (2, rights, user), (4, 5, nobody), (16, 7, nobody), (32, 0, nobody)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)


class Gardener:
    """Changes a tree at random. The same generator and the same tree give the same changes."""

    def __init__(self, root, random):
        self.root = os.fsencode(root)
        self.random = random

    def grow(self, steps):
        self.act([self.add] * 6 + [self.link, self.label, self.chmod, self.touch], steps)

    def damage(self, steps):
        actions = [self.add, self.link, self.label, self.chmod, self.touch, self.chown]
        actions += [self.delete, self.replace, self.move, self.edit, self.forge, self.split]
        self.act(actions, steps)

    def act(self, actions, steps):
        for _ in range(steps):
            with contextlib.ExitStack() as self.held:
                self.random.choice(actions)()

    def pick(self, wanted=lambda mode: True):
        """Wanders down to a name, or gives None. The folders above it are open for this step."""
        found, path = [], self.root
        while True:
            mode = os.lstat(path).st_mode
            if wanted(mode) and path != self.root:
                found.append(path)
            if not stat.S_ISDIR(mode):
                break
            self.held.enter_context(self.entered(path))
            children = sorted(os.scandir(path), key=lambda child: child.name)
            folders = [child for child in children if child.is_dir(follow_symlinks=False)]
            if not children:
                break
            path = self.random.choice(self.random.choice([children, folders or children])).path
        return self.random.choice(found + found[-1:] * 4) if found else None

    @contextlib.contextmanager
    def entered(self, folder):
        """Like opened(), for a folder that may move, go, or be given a mode in the meantime."""
        fd = os.open(folder, os.O_PATH)
        same, mode = f"/proc/self/fd/{fd}", os.fstat(fd).st_mode
        if mode & 0o700 != 0o700:
            os.chmod(same, mode | 0o700)
        yield
        if mode & 0o700 != 0o700 and os.fstat(fd).st_mode == mode | 0o700:
            os.chmod(same, mode)
        os.close(fd)

    def vacancy(self):
        folder = self.random.choice([self.pick(stat.S_ISDIR) or self.root] * 9 + [self.root])
        free = [name for name in NAMES if not os.path.lexists(folder + b"/" + name)]
        return folder + b"/" + self.random.choice(free or [b"%x" % self.random.getrandbits(64)])

    def data(self):
        size = self.random.choice([0, 1, 63, 64, 500, 500, 4096, 5000, 70000])
        if self.random.random() < 0.02:
            size = self.random.choice([CHUNK - 1, CHUNK, CHUNK + 1, 2 * CHUNK + 5])
        return self.random.choice([self.random.randbytes, lambda n: (b"line\n" * n)[:n]])(size)

    def create(self, path):
        kind = self.random.choice(["file"] * 5 + ["folder"] * 5 + ["sparse", "link", "special"])
        if kind == "folder":
            os.mkdir(path)
        elif kind == "link":
            os.symlink(self.random.choice([*NAMES, b"..", b"../a", b"."]), path)
        elif kind == "special":
            os.mknod(path, self.random.choice([stat.S_IFIFO, stat.S_IFSOCK]) | 0o644)
        elif kind == "file":
            with open(path, "wb") as file:
                file.write(self.data())
        else:
            with open(path, "wb") as file:
                file.truncate(64 * BLOCK)
                for block in self.random.sample(range(64), self.random.randrange(4)):
                    os.pwrite(file.fileno(), self.random.randbytes(100), block * BLOCK)

    def add(self):
        self.create(self.vacancy())

    def link(self):
        if path := self.pick(lambda mode: not stat.S_ISDIR(mode)):
            os.link(path, self.vacancy(), follow_symlinks=False)

    def label(self):
        path = self.pick(lambda mode: stat.S_ISREG(mode) or stat.S_ISDIR(mode)) or self.root
        acl = "system.posix_acl_" + ("default" if os.path.isdir(path) else "access")
        name = self.random.choice(["user.a", "user.b", "user.\udcff", acl])
        value = self.random.randbytes(self.random.choice([0, 5, 300]))
        with opened(path):
            if name in os.listxattr(path) and self.random.random() < 0.5:
                os.removexattr(path, name)
            elif name == acl:
                os.setxattr(path, name, access_list(os.geteuid(), self.random.randrange(8)))
            else:
                os.setxattr(path, name, value)

    def chmod(self):
        path = self.pick(lambda mode: not stat.S_ISLNK(mode)) or self.root
        os.chmod(path, self.random.choice(FOLDER_MODES if os.path.isdir(path) else FILE_MODES))

    def chown(self):
        if (path := self.pick()) and os.geteuid() == 0:
            os.lchown(path, self.random.choice([0, 1000]), self.random.choice([0, 1000]))

    def touch(self):
        time = self.random.choice([0, 10**18, self.random.randrange(-(10**18), 2 * 10**18)])
        os.utime(self.pick() or self.root, ns=(time, time), follow_symlinks=False)

    def delete(self):
        if path := self.pick():
            remove(path)

    def replace(self):
        if path := self.pick():
            remove(path)
            self.create(path)

    def move(self):
        path, place = self.pick(), self.vacancy()
        if path and not place.startswith(path + b"/"):
            os.rename(path, place)

    def edit(self):
        if path := self.pick(stat.S_ISREG):
            with opened(path), open(path, "r+b") as file:
                file.seek(self.random.randint(0, os.path.getsize(path)))
                file.write(self.data())
                if self.random.random() < 0.5:
                    file.truncate()

    def forge(self):
        """An edit that keeps the size and the time."""
        if (path := self.pick(stat.S_ISREG)) and (status := os.stat(path)).st_size:
            with opened(path), open(path, "r+b", buffering=0) as file:
                at = self.random.randrange(status.st_size)
                os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, at)[0] ^ 1]), at)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    def split(self):
        """A copy takes the file's place, which parts it from its other names."""
        if (path := self.pick(stat.S_ISREG)) and (status := os.stat(path)):
            with opened(path), open(path, "rb") as file:
                data = file.read()
            os.unlink(path)
            with open(path, "wb") as file:
                file.write(data)
            os.chmod(path, status.st_mode)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
