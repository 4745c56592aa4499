"""Finding secrets: `corral secret scan`, and the server's rules and scans."""

import errno
import json
import os
import random

import made_up
import pytest
import wire
from harness import write
from wire import failure

servers, peer = wire.servers, wire.peer

TOKEN = made_up.fill(random.Random(1), "ghp_<a36>")
PIECE = 256 << 10
BADGE = {"kind": "badge", "pattern": r"badge-(\d{6})", "keywords": ["badge-"]}


def scan(host, *arguments, **options):
    done = host.corral("secret", "scan", *arguments, **options)
    assert TOKEN[4:] not in done.stdout + done.stderr
    return done.returncode, done.stdout.splitlines()


def findings(host, *paths):
    return json.loads("".join(scan(host, "--json", *paths)[1]))["findings"]


def kinds(peer, text):
    return [
        f.kind for f in peer.call(scan_for_secrets={"text": text.encode()}).secret_scan.findings
    ]


def test_a_scan_gives_place_and_kind_and_never_the_value(host):
    write(host.workspace / "clean", "TOKEN=${TOKEN}\n")
    assert scan(host) == (0, [])
    write(host.workspace / "deep/.env", f"# ours\nTOKEN={TOKEN}\n")
    assert scan(host) == (1, ["deep/.env:2:7: github-token"])
    assert scan(host, "clean", "-", input=f" {TOKEN}") == (1, ["-:1:2: github-token"])
    [found] = findings(host, "deep/")
    assert (found["path"], int(found["offset"]), int(found["size"])) == ("deep/.env", 13, 40)


def test_a_walk_follows_no_link_and_opens_no_pipe(host):
    write(host.outside / "file", TOKEN)
    (host.workspace / "file").symlink_to(host.outside / "file")
    (host.workspace / "folder").symlink_to(host.outside)
    os.mkfifo(host.workspace / "pipe")
    assert scan(host) == (0, [])
    assert scan(host, "folder") == (1, ["folder/file:1:1: github-token"])


def test_a_name_cannot_steer_the_terminal(host):
    write(host.workspace / "a\n\x1b[2J", TOKEN)
    assert scan(host) == (1, [r"a\x0a\x1b[2J:1:1: github-token"])


def test_what_cannot_be_scanned_is_a_failure_and_the_rest_is_still_scanned(host):
    write(host.workspace / "file", TOKEN)
    done = host.corral("secret", "scan", "missing", "file")
    assert (done.returncode, done.stdout) == (125, "file:1:1: github-token\n")
    assert "cannot scan missing: No such file" in done.stderr


@pytest.mark.parametrize("filler", ["\0", "\n", "-"])
def test_a_secret_is_found_once_wherever_a_large_file_is_cut(host, filler):
    starts = [PIECE - before for before in (41, 40, 20, 2, 0)]
    for number, start in enumerate(starts):
        write(host.workspace / str(number), filler * start + TOKEN + filler * PIECE)
    assert [(int(f["line"]), int(f["column"]), int(f["size"])) for f in findings(host)] == [
        (start + 1, 1, 40) if filler == "\n" else (1, start + 1, 40) for start in starts
    ]


def test_the_list_of_findings_has_a_limit(host):
    done = host.corral("secret", "scan", "-", input=f"{TOKEN}\n" * 10_003)
    assert (done.returncode, done.stdout.count("\n")) == (1, 10_000)
    assert "3 more findings" in done.stderr


def test_a_stored_value_is_found_by_name(host, peer):
    text = "plain old words"
    assert scan(host, "-", input=text) == (0, [])
    assert host.corral("secret", "add", "OURS", "--host", "a.test", input=text).returncode == 0
    assert scan(host, "-", input=text) == (1, ["-:1:1: known OURS"])
    assert kinds(peer, text) == ["known"]


def test_precision_and_recall_on_made_up_secrets(host):
    cases = made_up.cases(seed=1, each=10)
    made_up.write(host.workspace / "set", cases)
    score = made_up.score(cases, findings(host))
    assert not set(score.missed) & set(made_up.TOKENS)
    assert score.precision >= 0.94, score.false
    assert score.recall >= 0.93, score.missed


def test_a_host_changes_the_rules(peer):
    def change(**fields):
        return peer.call(change_detection=fields).detection

    text = f"badge-123456 {TOKEN}"
    first = peer.call(get_detection={}).detection
    assert all(rule.built_in for rule in first.rules)
    assert (first.revision, first.enabled, kinds(peer, text)) == (0, False, ["github-token"])

    assert not change(add=[{**BADGE, "built_in": True}]).rules[-1].built_in
    assert kinds(peer, text) == ["badge", "github-token"]
    change(update=[{**BADGE, "min_entropy": 300}], remove=["github-token"])
    assert kinds(peer, text) == []
    assert [rule.kind for rule in change(replace=True, add=[BADGE]).rules] == ["badge"]
    assert kinds(peer, text) == ["badge"]
    assert change(reset=True).rules == first.rules
    assert change(enabled=True).enabled and change().enabled
    last = change(enabled=False)
    assert (last.enabled, last.revision) == (False, 7)


def test_a_bad_change_changes_nothing(peer):
    before = peer.call(get_detection={}).detection
    for fields, kind, words in [
        ({"add": [{**BADGE, "pattern": "a(b"}]}, "usage", 'rule "badge": the pattern is wrong at'),
        ({"add": [{**BADGE, "pattern": "a*"}]}, "usage", "empty text"),
        ({"add": [{**BADGE, "pattern": "(*UTF)a"}]}, "usage", "the pattern is wrong"),
        ({"add": [{**BADGE, "pattern": "a" * 1025}]}, "limit", "1024 bytes"),
        ({"add": [{**BADGE, "kind": "A b"}]}, "usage", "cannot be a kind"),
        ({"add": [{**BADGE, "keywords": ["ab"]}]}, "usage", "cannot be a keyword"),
        ({"add": [BADGE, BADGE]}, "conflict", "already"),
        ({"add": [{**BADGE, "kind": f"k{n}"} for n in range(256)]}, "limit", "256 rules"),
        ({"update": [BADGE]}, "not_found", "no rule"),
    ]:
        reply = peer.call(change_detection={**fields, "remove": ["jwt"], "enabled": True})
        assert failure(reply)[0] == kind
        assert words in reply.error.message
    assert peer.call(get_detection={}).detection == before


def test_the_server_scans_only_a_regular_file_by_its_real_path(host, peer):
    def scanning(path):
        return peer.call(scan_for_secrets={"path": str(path)})

    file, link, pipe = (host.workspace / name for name in ("file", "link", "pipe"))
    write(file, f"\n{TOKEN}")
    link.symlink_to(file)
    os.mkfifo(pipe)
    [found] = scanning(file).secret_scan.findings
    assert (found.path, found.line, found.kind) == (str(file), 2, "github-token")
    assert failure(scanning(link)) == ("usage", errno.ELOOP)
    for path in (pipe, host.workspace, "file"):
        assert failure(scanning(path)) == ("usage", errno.EINVAL)


def test_text_on_which_a_rule_gave_up_is_not_called_clean(peer):
    peer.call(change_detection={"add": [{"kind": "slow", "pattern": r"(?:a+)+\d"}]})
    assert not peer.call(scan_for_secrets={"text": b"aaa!"}).secret_scan.skipped
    [why] = peer.call(scan_for_secrets={"text": b"a" * 60 + b"!"}).secret_scan.skipped
    assert '"slow"' in why
