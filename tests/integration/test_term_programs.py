"""Real programs on a terminal in the sandbox.

Each screen must agree with tmux's for the same input: in its text, colours and attributes, its
cursor and title, and whether it is the alternate one.
"""

import contextlib
import re
import time

import pytest
import terminals
import wire
from harness import write
from terminals import Terminal, key, paste
from tmux import Picture, Tmux, style_of
from wire import ending, until, word

servers, driver = wire.servers, terminals.driver

# How long two screens may differ before that is a failure.
PATIENCE = 20

ENV = [
    "TERM=xterm-256color",
    "LANG=C.UTF-8",
    "PATH=/usr/bin:/bin",
    "HOME=/nonexistent",
    "INPUTRC=/dev/null",
    "LESSHISTFILE=-",
    "PS1=$ ",
]
ENTER, ESCAPE = key("Enter"), key("Escape")
CSI = "\x1b["


class Twins:
    """One program twice: in the sandbox, and under tmux in a folder with the same files."""

    def __init__(self, host, peer):
        self.peer = peer
        self.folders = [host.workspace, host.outside / "tmux"]
        self.folders[1].mkdir()
        self.tmux = Tmux(host, self.folders[1])

    def write(self, name, text):
        for folder in self.folders:
            write(folder / name, text)

    def start(self, *argv, rows=24, columns=80):
        size = {"rows": rows, "columns": columns}
        self.terminal = Terminal.start(self.peer, *argv, env=ENV, terminal={"size": size})
        self.tmux.start(argv, ENV, rows, columns)

    def send(self, *keystrokes):
        self.terminal.send(*keystrokes)
        self.tmux.send(*keystrokes)

    def resize(self, rows, columns):
        self.terminal.resize(rows, columns)
        self.tmux.resize(rows, columns)

    def agree(self, pattern=None, **facts):
        """Waits until Corral's screen has the pattern and the facts, and tmux's is the same."""
        if pattern:
            self.terminal.expect(pattern)
        deadline = time.monotonic() + PATIENCE
        while True:
            ours, theirs = Picture.of(self.terminal.capture(cells=True)), self.tmux.picture()
            seen = {name: getattr(ours, name) for name in facts}
            if (ours, seen) == (theirs, facts) or time.monotonic() > deadline:
                break
        assert vars(ours) == vars(theirs)
        assert seen == facts
        return ours

    def leave(self, *keystrokes):
        """Has the program in the sandbox exit by itself, and returns its last screen."""
        self.terminal.send(*keystrokes)
        screen = self.terminal.wait(exit=True)
        assert word(screen, "wait_end") == "exited"
        assert ending(self.terminal.end()) == ("exited", 0)
        return screen

    def close(self):
        self.tmux.close()


@pytest.fixture
def twins(host, driver):
    with contextlib.closing(Twins(host, driver)) as both:
        yield both


@pytest.fixture
def bash(twins):
    twins.start("bash", "--norc", "--noprofile")
    twins.agree(cursor=(0, 2))
    return twins


def test_bash_edits_a_line(bash):
    bash.send("cho wrld 漢字x", key("Backspace"), key("C-a"), "e", key("M-f"))
    bash.send(key("Right"), key("Right"), "o")
    bash.agree(r"^\$ echo world 漢字$", cursor=(0, 9))
    bash.send(key("C-e"), key("C-w"), key("M-b"), key("C-y"), " ", key("Delete"), ENTER)
    bash.agree(r"^漢字 orld\n\$", cursor=(2, 2))


def test_bash_edits_a_line_that_wraps(bash):
    bash.send("echo " + "0123456789" * 9)
    bash.agree(cursor=(1, 17))
    bash.send(key("M-b"), "start ")
    bash.agree(r"^\$ echo start 012", cursor=(0, 13))
    bash.send(key("C-k"), ENTER)
    bash.agree(r"^start\n\$", cursor=(2, 2))


def test_bash_recalls_and_searches_its_history(bash):
    for row, said in enumerate(["apple", "pear"], 1):
        bash.send(f"echo {said}", ENTER)
        bash.agree(cursor=(2 * row, 2))
    bash.send(key("Up"), key("Up"), key("Down"), "s", ENTER)
    bash.agree(r"^pears\n\$", cursor=(6, 2))
    bash.send(key("C-r"), "app")
    bash.agree(r"^\(reverse-i-search\)`app': echo apple$")
    bash.send(key("C-e"), key("C-l"))
    assert bash.agree(cursor=(0, 12)).lines == ["$ echo apple", *[""] * 23]


def test_bash_stops_resumes_and_interrupts_a_job(bash):
    bash.send("sh -c 'echo up; exec sed -u s/^/got:/'", ENTER)
    bash.agree("^up$", cursor=(2, 0))
    bash.send(key("C-z"))
    bash.agree(r"^\[1\]\+ +Stopped .*\n\$", cursor=(4, 2))
    bash.send("fg", ENTER)
    bash.agree(cursor=(6, 0))
    bash.send("again", ENTER)
    bash.agree("^got:again$", cursor=(8, 0))
    bash.send(key("C-c"))
    bash.agree(r"^\^C\n\$", cursor=(9, 2))
    bash.send("echo $?; jobs", ENTER)
    bash.agree(r"^130\n\$", cursor=(11, 2))
    bash.leave(key("C-d"))


def test_a_resize_signals_the_foreground_job_of_bash(bash):
    bash.write(
        "winch.py",
        "import os, signal\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])\n"
        "print('waiting')\n"
        "print(signal.sigwait([signal.SIGWINCH]).name, *os.get_terminal_size())\n",
    )
    bash.send("python3 winch.py", ENTER)
    bash.agree("^waiting$", cursor=(2, 0))
    bash.resize(10, 40)
    bash.agree(r"^SIGWINCH 40 10\n\$", cursor=(3, 2))
    bash.send("echo $LINES $COLUMNS " + "x" * 30, ENTER)
    assert len(bash.agree(r"^10 40 x{30}\n\$", cursor=(6, 2)).lines) == 10


def test_bash_runs_a_paste_only_after_enter(bash):
    bash.send(paste("touch one\necho two"))
    held = bash.agree(r"^\$ touch one\necho two$", cursor=(1, 8))
    assert ("w", {"reverse": True}) in held.styles
    assert not (bash.folders[0] / "one").exists()
    bash.send(ENTER)
    bash.agree(r"^two\n\$", cursor=(3, 2))
    assert (bash.folders[0] / "one").exists()


def test_the_python_repl(twins):
    twins.start("python3", "-q")
    twins.agree(cursor=(0, 4))
    for row, line in enumerate(["def twice(x):", "    return x * 2", ""], 1):
        twins.send(line, ENTER)
        twins.agree(cursor=(row, 4))
    twins.send("twice('é漢')", ENTER)
    twins.agree("^'é漢é漢'\n>>>", cursor=(5, 4))
    twins.send(key("Up"), " / 0", ENTER)
    twins.agree("^TypeError: .*\n>>> $")
    twins.send("print(*range(40), sep='\\n')", ENTER)
    twins.agree("^39\n>>>", cursor=(23, 4))
    twins.leave(key("C-d"))


def test_vim_edits_and_saves_a_file(twins):
    lines = [f"int line_{number} = {number}; /* 漢字 */" for number in range(1, 61)]
    twins.write("a.c", "\n".join(lines) + "\n")
    twins.start("vim", "--clean", "a.c")
    assert any(style for _, style in twins.agree("1,1 +Top", alternate_screen=True).styles)

    twins.send("2Gdd", "O", "char added;", key("Left"), "_é", key("C-o"), "0")
    twins.agree("-- INSERT -- +2,1 ")
    twins.send(ESCAPE)
    twins.agree(r"^ +2,1 +Top")
    twins.send("/line_40", ENTER, "cw", "renamed", ESCAPE)
    twins.agree(r"^ +40,11 ")
    twins.send(key("C-e"), key("C-e"), key("C-y"), ":vsplit", ENTER)
    twins.agree(r"^a\.c \[\+\].*a\.c \[\+\]")
    twins.resize(16, 60)
    twins.agree(r"\A(.*\n){14}a\.c \[\+\].*a\.c \[\+\].*%")
    twins.send(":w", ENTER)
    twins.agree("written")

    lines[1], lines[39] = "char added_é;", lines[39].replace("line_40", "renamed")
    for folder in twins.folders:
        assert (folder / "a.c").read_text().splitlines() == lines
    assert not twins.leave(":qa", ENTER).alternate_screen


def test_less_pages_and_searches(twins):
    twins.write("text", "".join(f"line {number}\tof 漢字\n" for number in range(1, 201)))
    twins.start("less", "text")
    twins.agree(r"\Aline 1 (.*\n)+text$", alternate_screen=True)
    for name, first in [("Space", 24), ("PageDown", 47), ("Up", 46), ("b", 23)]:
        twins.send(key(name))
        twins.agree(rf"\Aline {first} (.*\n)+:$", cursor=(23, 1))
    twins.send("/ne 15.", ENTER)
    twins.agree(r"\Aline 150 (.*\n)+:$", cursor=(23, 1))
    twins.send("n")
    assert ("5", {"reverse": True}) in twins.agree(r"\Aline 151 (.*\n)+:$").styles
    twins.send("G")
    twins.agree(r"^line 200 .*\n\(END\)$")
    assert not any(twins.leave("q").lines)


def test_the_help_of_top(twins):
    twins.start("top", "-d", "1000")
    twins.terminal.expect(" top$")
    until(lambda: any("COMMAND" in line for line in twins.tmux.picture().lines))
    twins.send("h")
    twins.agree(r"^Help for Interactive Commands(.*\n)+Type 'q' or <Esc> to continue")


def test_the_table_of_top(twins):
    """No two runs show the same figures, so tmux gets the bytes of the one in the sandbox."""
    twins.terminal = top = Terminal.start(twins.peer, "top", "-d", "1000", env=ENV)
    top.expect(" top$")
    # One at a time, since top takes all that it reads at once for one key.
    top.send("c")
    top.expect(" top -d")
    coloured = top.send("z").revision
    screen = top.wait(after_revision=coloured, quiet_ms=100, view={"raw_bytes": 1 << 18})
    assert int(re.search(r"Tasks: +(\d+) total", screen.lines[1])[1]) <= 3

    (twins.tmux.folder / "bytes").write_bytes(screen.raw)
    twins.tmux.start(["sh", "-c", "stty raw -echo; exec cat bytes -"], ENV, 24, 80)
    assert any("foreground" in style for _, style in twins.agree().styles)
    twins.leave("q")


# For a screen of 6 rows and 10 columns, with "^" for the start of a control sequence.
FULL = "\r\n".join(letter * 9 for letter in "abcdef")
SEQUENCES = {
    "wide": "漢字a😀b",
    "wide at the edge": "123456789漢x",
    "wide up to the edge": "12345678漢x",
    "wide over narrow": "abcdef\r漢^4G字",
    "narrow over the left of a wide": "漢字\rx",
    "wide over the halves of two": "漢字a^2G語",
    "combining": "e\u0301a\u0308\u0323x",
    "combining after a colour": "e^31m\u0301x",
    "combining on a wide": "か\u3099x",
    "combining in the last column": "123456789e\u0301x",
    "a full row": "1234567890",
    "a full row and a line end": "1234567890\r\nx",
    "a full row and a colour": "1234567890^31mx",
    "a full row and a return": "1234567890\rx",
    "wrapping": "1234567890" * 2 + "abc",
    "wrapping at the bottom": FULL + "1234",
    "no wrapping": "^?7l1234567890abc",
    "backspace": "abc\b\bx\r\b\by",
    "tabs": "a\tb\tc",
    "a tab over text": "123456789\r\tx",
    "tab stops": "^3g^3G\x1bH^6G\x1bH\ra\tb\tc",
    "a tab backwards": "^10G^Zx",
    "moving": "^3;4Ha^Ab^2Bc^3Dd^2Ce^Ef^2Fg^5dh^9Gi",
    "moving beyond the edges": "^99;99H^Da^99A^99Db",
    "saving the cursor": "^2;3H^1m\x1b7^m^5;5Ha\x1b8b",
    "saving the cursor by CSI": "^2;3H^s^5;5Ha^ub",
    "saving the cursor by mode": "^2;3H^?1049h^5;5Ha^?1049lb",
    "a hidden cursor": "a^?25l",
    "scrolling": FULL + "\r\ng\r\nh",
    "scrolling by a count": FULL + "^2S^T",
    "reverse index": FULL + "^H\x1bMx",
    "index and next line": "a\x1bDb\x1bEc",
    "a region": FULL + "^2;4r^4H\n\nx",
    "a region backwards": FULL + "^2;4r^2H\x1bMx",
    "below a region": FULL + "^2;4r^6H\nx",
    "wrapping in a region": FULL + "^2;4r^4;9H1234",
    "origin mode": "^2;4r^?6h^Ha^9;2Hb",
    "inserting lines": FULL + "^2H^2Lx",
    "deleting lines": FULL + "^2H^2Mx",
    "inserting lines in a region": FULL + "^2;4r^3H^Lx",
    "deleting lines in a region": FULL + "^2;4r^3H^9Mx",
    "inserting characters": "123456789^3G^3@x",
    "deleting characters": "123456789^3G^3Px",
    "inserting before a wide": "a漢字\r^2@",
    "deleting before a wide": "ab漢字\r^P",
    "insert mode": "12345\r^4hab^4lc",
    "erasing characters": "123456789^3G^4X",
    "erasing in lines": FULL + "^1;4H^K^2;4H^1K^3;4H^2K",
    "erasing below": FULL + "^3;4H^J",
    "erasing above": FULL + "^3;4H^1J",
    "erasing all": FULL + "^3;4H^2J",
    "repeating": "x^4by",
    "the alignment pattern": "\x1b#8",
    "a reset": FULL + "^1;31m^2;3r\x1bcx",
    "the alternate screen": "main^?1049h^2;2Hother",
    "back from the alternate screen": "main^?1049h^2;2Hother^?1049l!",
    "the alternate screen again": "^?1049hold^?1049l^?1049hx",
    "the older alternate screen": "main^?1047h^Hother",
    "the oldest alternate screen": "main^?47h^Hother^?47l^2H",
    "attributes": "^1ma^3mb^4mc^5md^7me^9mf^22;23mg^24;25mh^27;29mi",
    "colours": "^31ma^42mb^39mc^49md^95me^106mf^mg",
    "colours of the palette": "^38;5;200ma^48;5;17mb^38:5:99mc",
    "direct colours": "^38;2;1;2;3ma^48;2;250;128;0mb",
    "unknown sequences": "a^?9999hb\x1b]777;x\ac\x1bPzz\x1b\\d\x1b_hidden\x1b\\e",
    "setting a key modifier": "^>4;2ma^>4;mb^?4mc",
    "a cancelled sequence": "a^12\x18b",
}


def show(twins, sequence):
    """Whatever the terminal replies is shown too."""
    twins.write("bytes", sequence.replace("^", CSI) + "\x1b]2;shown\a")
    twins.start("sh", "-c", "stty raw -echo; cat bytes; exec cat -v", rows=6, columns=10)


@pytest.mark.parametrize("name", SEQUENCES)
def test_a_sequence(twins, name):
    show(twins, SEQUENCES[name])
    twins.agree(title="shown")


@pytest.mark.parametrize(
    ("sequence", "cells"),
    [
        # tmux 3.3 keeps the wide character, and so has five columns of text in four.
        ("漢字^2Gx", [(" ", 1, {}), ("x", 1, {}), ("字", 2, {}), ("", 0, {})]),
        # It captures these as the letters that stand for them.
        ("\x1b(0lqk\x1b(Bq", [(each, 1, {}) for each in "┌─┐q"]),
        # It leaves out the blanks at the end of a row.
        ("a^44m^K", [("a", 1, {}), *[(" ", 1, {"background": 4})] * 9]),
    ],
    ids=["narrow over the right of a wide", "line drawing", "erasing in colour"],
)
def test_a_sequence_that_tmux_cannot_judge(driver, sequence, cells):
    terminal = Terminal.start(driver, "printf", "%s", sequence.replace("^", CSI))
    row = terminal.wait(exit=True, view={"cells": True}).cells[0].cells
    assert [(cell.text, cell.width, style_of(cell)) for cell in row[: len(cells)]] == cells


@pytest.mark.parametrize(
    ("query", "reply"), [("^3;7H^6n", "3;7R"), ("漢e\u0301^6n", "1;4R"), ("^5n", "0n")]
)
def test_a_query_gets_its_reply(twins, query, reply):
    show(twins, query + "^6H")
    assert twins.agree(reply).lines[5] == "^[[" + reply
