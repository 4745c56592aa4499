"""The installed completions, tried by pressing Tab in each real shell."""

import os
import pty
import re
import select
import subprocess
import termios

import pytest
from installed import HANG, PREFIX, corral, verbs

SHARE = PREFIX / "share"

# Each shell's command, and what a user of it has in their start-up file.
SHELLS = {
    "bash": ("bash --norc -i", "source /usr/share/bash-completion/bash_completion"),
    "bare bash": ("bash --norc -i", f"for f in {SHARE}/bash-completion/*/*; do source $f; done"),
    "zsh": (
        "zsh -f -i",
        f"bindkey -e; fpath+=({SHARE}/zsh/site-functions); autoload compinit; compinit -u -D",
    ),
    "fish": ("fish -i", "set fish_autosuggestion_enabled 0; function fish_prompt; echo $PS1; end"),
}

# What is typed before Tab, and the line afterwards.
CASES = [
    ("corral sess", "corral session"),
    ("corral --vers", "corral --version"),
    ("corral help txn undo", "corral help txn undo-restore"),
    ("corral run --allow-g", "corral run --allow-git-commit"),
    ("corral run --profile read", "corral run --profile read-only"),
    ("corral run --txn=dry", "corral run --txn=dry-run"),
    ("corral run --allow-host a.test:1 --txn k", "corral run --allow-host a.test:1 --txn keep"),
    ("corral run --preset hide", "corral run --preset hide-dotenv"),
    ("corral run --hide notes.", "corral run --hide notes.txt"),
    ("corral run --hide=notes.", "corral run --hide=notes.txt"),
    ("corral run --hide two", "corral run --hide two words"),
    ("corral run -w no", "corral run -w nook"),
    ("corral run --approver corral-bw", "corral run --approver corral-bwrap"),
    ("corral run --env A=b -- corral-bw", "corral run --env A=b -- corral-bwrap"),
    ("corral run -- cat notes.", "corral run -- cat notes.txt"),
    ("corral run -- true --allow-g", "corral run -- true --allow-g"),
    ("corral session exec x corral-bw", "corral session exec x corral-bwrap"),
    ("corral policy check notes.", "corral policy check notes.txt"),
    ("corral policy import s", "corral policy import srt"),
    ("corral policy import srt notes.", "corral policy import srt notes.txt"),
    ("corral decide net", "corral decide network"),
    ("corral decide --json file ren", "corral decide --json file rename"),
    ("corral decide file read notes.", "corral decide file read notes.txt"),
    ("corral secret key pass", "corral secret key passphrase"),
    ("corral-bwrap --as-p", "corral-bwrap --as-pid-1"),
    ("corral-bwrap --ro-bind notes.", "corral-bwrap --ro-bind notes.txt"),
]


class Shell:
    def __init__(self, command):
        self.terminal, inside = pty.openpty()
        termios.tcsetwinsize(inside, (24, 500))
        env = {**os.environ, "TERM": "vt100", "XDG_DATA_DIRS": str(SHARE), "INPUTRC": "/dev/null"}
        streams = {"stdin": inside, "stdout": inside, "stderr": inside}
        self.process = subprocess.Popen(["setsid", "-c", *command.split()], env=env, **streams)
        os.close(inside)

    def answer(self, keys):
        """Types the keys, and waits for what `show` prints, and then for the next prompt."""
        os.write(self.terminal, keys.encode())
        shown = b""
        while not (found := re.search(rb"\x1e(.*)\x1e.*PROMPT", shown, re.DOTALL)):
            assert select.select([self.terminal], [], [], HANG)[0], shown
            shown += os.read(self.terminal, 65536)
        return found[1].decode()

    def complete(self, typed):
        """Presses Tab, and then has the line printed in place of being run."""
        return self.answer(f"{typed}\t\x01show \n").removesuffix("/")

    def close(self):
        self.process.kill()
        self.process.wait(HANG)
        os.close(self.terminal)


@pytest.fixture(params=SHELLS)
def shell(request, project, monkeypatch):
    home = project.parent
    # Without this folder, fish starts to make completions from every manual page.
    (home / ".local/share/fish/generated_completions").mkdir(parents=True)
    (home / "show").write_text("#!/bin/sh\nprintf '\\036%s\\036\\n' \"$*\"\n")
    (home / "show").chmod(0o755)
    monkeypatch.setenv("PATH", str(home), prepend=":")

    command, start_up = SHELLS[request.param]
    shell = Shell(command)
    try:
        assert shell.answer(f"export PS1=PROMPT; {start_up}; show ready\n") == "ready"
        yield shell
    finally:
        shell.close()


def test_tab_completes(shell, project):
    (project / "notes.txt").touch()
    (project / "two words").touch()
    (project / "nook").mkdir()
    id = corral("txn", "begin").strip()

    cases = [*CASES, (f"corral txn accept {id[:4]}", f"corral txn accept {id}")]
    cases += [(f"corral {verb[:-1]}", f"corral {verb}") for verb in verbs()]
    assert [(typed, shell.complete(typed)) for typed, _ in cases] == cases
