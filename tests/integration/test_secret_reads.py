"""With detection on, reading a file that holds a secret is a question."""

import os

import pytest
import wire
from harness import write
from test_ask import Approver
from test_serve_files import Files
from test_session_cli import start  # noqa: F401
from test_terminal import terminal  # noqa: F401
from wire import word

servers, peer = wire.servers, wire.peer

VALUE = "plain" + "words" + "together"
TEXT = f"DB_PASSWORD={VALUE}\n"
DETECT = {"secrets": {"detect": True}}


def run(host, script, status):
    approver = Approver(host, f"exit {status}")
    return host.sh(script, flags=[*host.policy(DETECT), *approver.flags]).stdout, approver


@pytest.mark.parametrize("status, asked, reads", [(0, 2, 2), (10, 1, 2), (1, 1, 0)])
def test_the_answer_decides_and_is_remembered(host, status, asked, reads):
    write(host.workspace / ".env", TEXT)
    write(host.workspace / "clean", "text\n")
    output, approver = run(host, "cat clean .env .env", status)
    assert output == "text\n" + TEXT * reads
    assert approver.asked() == [("read", ".env")] * asked


def test_with_nobody_to_ask_it_is_denied(host):
    write(host.workspace / ".env", TEXT)
    assert host.sh("cat .env", flags=host.policy(DETECT)).stdout == ""
    assert host.sh("cat .env").stdout == TEXT


def test_stand_ins_are_never_written_back(host):
    path = write(host.workspace / ".env", TEXT)
    output, _ = run(host, "cat .env; sed -i s/DB/X/ .env; (cat <> .env); cat .env", 11)
    first, second = output.splitlines(keepends=True)
    assert first == second != TEXT and len(first) == len(TEXT)
    assert path.read_text() == TEXT


def test_a_new_secret_is_a_new_question(host):
    write(host.workspace / ".env", "PORT=1\n")
    script = "cat .env; for n in A B; do echo ${n}_TOKEN=abc$n >> .env; cat .env .env; done"
    assert len(run(host, script, 10)[1].asked()) == 2


def test_what_is_too_large_to_scan_is_not_called_clean(host):
    os.truncate(write(host.workspace / "large"), (64 << 20) + 1)
    output, approver = run(host, "head -c1 large", 1)
    assert output == "" and approver.questions()[0]["secret_kinds"] == ["unscanned"]


def test_the_hosts_answers_are_listed_and_cleared(host, peer):
    path = write(host.workspace / ".env", TEXT)
    files = Files(peer, policy=DETECT)
    session = {"session": files.id}
    request = files.send(path, open={"read": True})
    peer.answer("stand_ins")
    peer.reply(request)
    shown = os.read(peer.descriptors[request], 100).decode()
    assert shown.startswith("DB_PASSWORD=") and VALUE not in shown
    (answer,) = peer.call(list_secret_answers=session).secret_answers.answers
    assert (answer.path, word(answer, "disclosure")) == (str(path), "stand_ins")
    assert len(peer.call(clear_secret_answers=session).secret_answers.answers) == 1
    assert not peer.call(list_secret_answers=session).secret_answers.answers


def test_the_servers_switch_reaches_only_a_sandbox_that_can_obey(host, peer):
    write(host.workspace / ".env", TEXT)
    session = peer.open_session(policy={"live": ["RULE_KIND_SECRETS"]})
    assert peer.output("cat .env", session=session) == TEXT
    peer.call(change_detection={"enabled": True})
    execution = peer.start(wire.shell("cat .env"), session=session)
    peer.answer("no")
    peer.finish(execution)
    peer.call(change_detection={"enabled": False})
    peer.open_session()
    assert peer.refusal(change_detection={"enabled": True})[0] == "not_live"


def test_an_edit_that_keeps_size_and_time_is_scanned_again(host, peer):
    path = write(host.workspace / ".env", TEXT.replace("PASSWORD", "GREETING"))
    before = path.stat()
    session = peer.open_session(policy=DETECT)
    # Enough reads for the file to be old enough to be remembered as clean.
    peer.output("for i in $(seq 100); do cat .env; done", session=session)
    path.write_text(TEXT)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    execution = peer.start(wire.shell("cat .env"), session=session)
    assert peer.answer("no").question.target == str(path)
    assert peer.finish(execution)[1] == b""


def test_the_prompt_offers_stand_ins(host, terminal):  # noqa: F811
    write(host.workspace / ".env", TEXT)
    terminal.run("cat .env; echo over", policy=host.policy(DETECT))
    terminal.expect(r"stand-\[i\]ns, or \[n\]o\? ")
    terminal.type("i\n")
    shown = terminal.expect("over\r")
    assert "DB_PASSWORD=" in shown and VALUE not in shown
