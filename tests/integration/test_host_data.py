"""Host data, through `corral serve` and `corral data`."""

import contextlib
import errno
import json
import os
import shutil
import sqlite3
from pathlib import Path

import pytest
import wire
from wire import failure, fault, until

servers, peer = wire.servers, wire.peer

SAMPLE = Path(__file__).parents[1] / "samples/data-1.sqlite"
OVER_QUOTA = ("limit", errno.EDQUOT)
EVERY_REQUEST = [
    {"put_data": {"space": "s", "key": "k", "value": b"v"}},
    {"get_data": {"space": "s", "key": "k"}},
    {"remove_data": {"space": "s", "key": "k"}},
    {"list_data": {"space": "s"}},
    {"clear_data": {"space": "s"}},
]


@pytest.fixture
def store(host):
    folder = host.home / ".local/state/corral"
    folder.mkdir(0o700, parents=True)
    return folder / "data.sqlite"


def opened(store):
    return contextlib.closing(sqlite3.connect(store, isolation_level=None))


def fill(store, rows):
    """Many rows of (space, key, size) in one transaction, which the triggers count."""
    with opened(store) as db:
        db.executescript("PRAGMA synchronous = OFF; BEGIN")
        db.executemany("INSERT INTO data VALUES (?, ?, zeroblob(?))", rows)
        db.commit()


def putting(key, value, space="s"):
    return {"put_data": {"space": space, "key": key, "value": value}}


def put(peer, *arguments):
    peer.done(**putting(*arguments))


def ask(peer, answer, **body):
    reply = peer.call(**body)
    assert reply.HasField(answer), reply
    return getattr(reply, answer)


def get(peer, key, space="s"):
    datum = ask(peer, "datum", get_data={"space": space, "key": key})
    return datum.value if datum.found else None


def listing(peer, space="s", after=""):
    return ask(peer, "data_keys", list_data={"space": space, "after": after})


def test_values_are_put_replaced_removed_and_cleared(peer):
    for key, value in [("b", b"old"), ("b", bytes(range(256))), ("é", b""), ("a", b"1")]:
        put(peer, key, value)
    put(peer, "b", b"apart", "other")
    assert [get(peer, key) for key in ("a", "b", "é", "c")] == [b"1", bytes(range(256)), b"", None]
    page = listing(peer)
    assert (list(page.keys), page.more, page.count, page.bytes) == (["a", "b", "é"], False, 3, 261)

    remove = {"space": "s", "key": "b"}
    assert [ask(peer, "datum", remove_data=remove).found for _ in range(2)] == [True, False]
    cleared = ask(peer, "data_keys", clear_data={"space": "s"})
    assert (cleared.count, cleared.bytes, listing(peer).count, get(peer, "a")) == (2, 4, 0, None)
    assert get(peer, "b", "other") == b"apart"


def test_nothing_is_loaded_or_made_before_the_first_put(host, peer):
    maps, store = Path(f"/proc/{peer.server.pid}/maps"), host.home / ".local/state/corral"
    assert [failure(peer.call(**body)) for body in EVERY_REQUEST[1:]] == [None] * 4
    peer.output("true")
    assert "libsqlite3" not in maps.read_text() and not (store / "data.sqlite").exists()
    put(peer, "k", b"v")
    assert "libsqlite3" in maps.read_text()


def test_the_file_is_private_and_no_sandbox_sees_it(servers, store):
    peer = servers.spawn(umask=0)
    put(peer, "k", b"v")
    assert store.stat().st_mode & 0o777 == 0o600
    beside = store.parents[1] / "beside"
    beside.touch()
    policy = {"files": [{"path": str(beside.parent), "action": "ACTION_ALLOW"}]}
    script = f'for f in {beside} {store}; do test -e "$f"; echo $?; done'
    assert peer.output(script, policy=policy) == "0\n1\n"


def test_a_put_outlasts_a_server_that_is_killed(servers):
    first = servers.spawn()
    put(first, "k", b"kept")
    first.server.kill()
    first.server.wait()
    assert get(servers.spawn(), "k") == b"kept"


def test_a_put_that_cannot_be_synced_fails_and_changes_nothing(servers, peer):
    put(peer, "k", b"old")
    failing = servers.spawn(under=fault("fsync=EIO", "fdatasync=EIO"))
    assert failing.refusal(**putting("k", b"new")) == ("system", errno.EIO)
    assert get(peer, "k") == b"old"


def test_keys_are_only_ever_data(peer):
    keys = ["'; DROP TABLE data; --", '"', "?1", "%", "_", "1", "01", "1.0", "A", "a", "a ", "\n"]
    for key in keys:
        put(peer, key, key.encode())
    assert [get(peer, key).decode() for key in keys] == keys
    assert list(listing(peer).keys) == sorted(keys)
    assert list(listing(peer, after=keys[0]).keys) == [k for k in sorted(keys) if k > keys[0]]


def test_names_keys_and_values_are_checked(peer):
    quotas = peer.welcome.quotas
    key, value = "k" * quotas.data_key_bytes, bytes(quotas.data_value_bytes)
    for space in ("", "a/b", "a b", "é", "s" * 65):
        for ((name, fields),) in map(dict.items, EVERY_REQUEST):
            assert peer.refusal(**{name: {**fields, "space": space}}) == ("usage", errno.EINVAL)
    assert peer.refusal(**putting("", b"")) == ("usage", errno.EINVAL)
    assert peer.refusal(**putting(key + "k", b"")) == ("limit", errno.E2BIG)
    assert peer.refusal(**putting("k", value + b"v")) == ("limit", errno.E2BIG)
    put(peer, key, value, "s" * 64)
    assert get(peer, key, "s" * 64) == value


def test_a_full_space_is_listed_in_pages_and_takes_no_new_key(host, peer, store):
    keys = [f"{n:05}" for n in range(peer.welcome.quotas.data_space_keys)]
    put(peer, keys[0], b"")
    fill(store, (("s", key, 0) for key in keys[1:-1]))
    put(peer, keys[-1], b"")
    assert peer.refusal(**putting("extra", b"")) == OVER_QUOTA
    put(peer, keys[0], b"replaced")

    pages = [listing(peer)]
    while pages[-1].more:
        pages.append(listing(peer, after=pages[-1].keys[-1]))
    assert [len(page.keys) for page in pages] == [1000] * 10
    assert [key for page in pages for key in page.keys] == keys
    assert host.corral("data", "list", "s").stdout.split() == keys


def test_the_spaces_are_counted(peer, store):
    put(peer, "k", b"")
    fill(store, ((f"{n}", "k", 0) for n in range(peer.welcome.quotas.data_spaces - 1)))
    assert peer.refusal(**putting("k", b"", "extra")) == OVER_QUOTA
    peer.call(remove_data={"space": "s", "key": "k"})
    put(peer, "k", b"", "extra")


def test_a_put_over_a_quota_of_bytes_loses_nothing(peer, store):
    quotas = peer.welcome.quotas
    put(peer, "k", b"old")
    fill(store, [("s", "f", quotas.data_space_bytes - 6)])
    assert peer.refusal(**putting("k", b"12345")) == OVER_QUOTA
    assert get(peer, "k") == b"old"
    put(peer, "k", b"1234")

    fill(store, [("rest", "f", quotas.data_bytes - quotas.data_space_bytes - 3)])
    assert peer.refusal(**putting("k", b"12", "last")) == OVER_QUOTA
    assert listing(peer, "last").count == 0
    put(peer, "k", b"1", "last")


def test_the_requests_of_a_connection_are_done_in_order(peer):
    values = [b"%d" % n for n in range(2 * peer.welcome.quotas.workers)]
    bodies = [body for value in values for body in (putting("k", value), EVERY_REQUEST[1])]
    ids = peer.send_together(*bodies)
    replies = [peer.read() for _ in ids]
    assert [reply.id for reply in replies] == list(ids)
    assert [reply.datum.value for reply in replies[1::2]] == values


def test_several_servers_write_at_once_from_the_start(servers):
    peers = [servers.spawn() for _ in range(3)] + [servers.connect() for _ in range(3)]
    sent = [
        peer.send_together(*[putting(f"{n} {key}", b"v") for key in range(8)])
        for n, peer in enumerate(peers)
    ]
    for peer, ids in zip(peers, sent, strict=True):
        assert [failure(peer.reply(each)) for each in ids] == [None] * 8
    assert listing(peers[0]).count == len(listing(peers[0]).keys) == 48


def test_requests_wait_for_a_lock_in_bounded_room_and_can_be_cancelled(peer, store):
    quotas = peer.welcome.quotas
    put(peer, "k", b"")
    with opened(store) as db:
        db.execute("BEGIN EXCLUSIVE")
        count, value = quotas.data_queue_bytes >> 20, bytes(quotas.data_value_bytes)
        first, *rest, extra = [peer.send(**putting(f"{n}", value)) for n in range(count)]
        assert failure(peer.reply(extra)) == ("limit", errno.EAGAIN)
        assert peer.output("echo served") == "served\n"
        for request in rest:
            peer.done(cancel={"request": request})
    assert peer.reply(first).HasField("done")
    assert list(listing(peer).keys) == ["0", "k"]


def test_answers_wait_for_a_host_that_is_not_reading(servers):
    slow, other = servers.connect(), servers.connect()
    put(slow, "k", bytes(1 << 20))
    ids = slow.send_together(*[EVERY_REQUEST[1]] * 12, putting("last", b"v"))
    for _ in range(40):
        assert get(other, "last") is None
    assert [len(slow.reply(each).datum.value) for each in ids] == [1 << 20] * 12 + [0]
    assert get(other, "last") == b"v"


def test_changes_go_on_when_their_host_has_left(servers):
    leaving, other = servers.connect(), servers.connect()
    leaving.send_together(*[putting(f"{n}", b"") for n in range(5)])
    leaving.close()
    until(lambda: listing(other).count == 5)


def edit(sql):
    def apply(store):
        with opened(store) as db:
            db.executescript(sql)

    return apply


@pytest.mark.parametrize(
    ("spoil", "kind", "words"),
    [
        (edit("PRAGMA user_version = 2"), "unsupported", "format version 2"),
        (edit("PRAGMA application_id = 0"), "damaged", "another program's"),
        (edit("DROP TABLE spaces; DROP TABLE data"), "damaged", "no such table"),
        (lambda store: store.write_text("notes\n" * 999), "damaged", "not a database"),
        (lambda store: store.write_text("x"), "damaged", "not a database"),
        (lambda store: os.truncate(store, 4096), "damaged", "malformed"),
    ],
)
def test_a_file_that_cannot_be_understood_is_left_alone(peer, store, spoil, kind, words):
    put(peer, "k", b"v")
    spoil(store)
    before = store.read_bytes()
    for body in EVERY_REQUEST:
        reply = peer.call(**body)
        assert failure(reply)[0] == kind and words in reply.error.message
    assert store.read_bytes() == before
    store.unlink()
    put(peer, "k", b"v")


def test_the_sample_of_format_1_is_read_and_written(peer, store):
    shutil.copyfile(SAMPLE, store)
    assert get(peer, "git push", "approvals") == b"always"
    assert get(peer, "clé", "settings") == b"\0\xff"
    put(peer, "make", b"once", "approvals")
    page = listing(peer, "approvals")
    assert (list(page.keys), page.count, page.bytes) == (["git push", "make"], 2, 22)


def test_the_command_line_uses_the_same_store(host, peer):
    def data(*words, **options):
        done = host.corral("data", *words, **options)
        return done.returncode, done.stdout

    assert data("put", "s", "a\033[2J", "one") == (0, "")
    assert data("put", "s", "b", input=b"\0\xff\n", text=False) == (0, b"")
    assert (get(peer, "a\033[2J"), get(peer, "b")) == (b"one", b"\0\xff\n")
    assert data("get", "s", "b", text=False) == (0, b"\0\xff\n")
    assert data("list", "s") == (0, "a\\x1b[2J\nb\n")
    assert json.loads(data("list", "s", "--json")[1])["keys"] == ["a\033[2J", "b"]
    assert [data(verb, "s", "b")[0] for verb in ("remove", "remove", "get")] == [0, 1, 1]
    assert json.loads(data("clear", "s", "--json")[1])["count"] == 1
    assert data("put", "s", "big", input="v" * (2 << 20))[0] == 125
    assert data("put", "s", os.fsdecode(b"\xff"), "v")[0] == 125
    assert listing(peer).count == 0


def test_a_value_cannot_steer_a_terminal(host, peer):
    put(peer, "k", b"a\033[2J\0b")
    master, slave = os.openpty()
    with open(master, "rb", 0) as screen, open(slave, "wb") as terminal:
        host.corral("data", "get", "s", "k", stdout=terminal)
        assert screen.readline() == b"a\\x1b[2J\\x00b\r\n"
