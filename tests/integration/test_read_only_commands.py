"""What is called read-only changes nothing, when the real programs run it in a transaction."""

import json
import os
import re
import shlex
import shutil
import subprocess

import pytest
from harness import program, write
from txn import NO_SYNCS

CHECKSUMS = ["b2sum", "md5sum", "sha1sum", "sha224sum", "sha256sum", "sha384sum", "sha512sum"]

# One for each row of the tables. Each of the row's options in turn takes the place of the @.
READERS = {
    ":": ": x",
    "[": "[ -f notes ]",
    "cd": "cd @ src",
    "command": "command -v @ ls",
    "echo": "echo -n --- x",
    "exit": "exit 0",
    "false": "! false",
    "printf": "printf '%s\\n' *",
    "pwd": "pwd @",
    "test": "test -d src",
    "true": "true",
    "type": "type @ ls",
    "basename": "basename @ src/a.c",
    "df": "df @",
    "dirname": "dirname @ src/a.c",
    "du": "du @ src",
    "file": "file @ notes",
    "find": "find src @",
    "ls": "ls @ src",
    "readlink": "readlink @ link",
    "realpath": "realpath @ link",
    "stat": "stat @ notes",
    "tree": "tree @ src",
    "which": "which @ ls",
    "base64": "base64 @ empty",
    "cat": "cat @ notes",
    "cksum": "cksum @ notes",
    "cmp": "cmp @ notes link",
    "column": "column @ notes",
    "comm": "comm @ notes link",
    "cut": "cut @ -f 1 notes",
    "diff": "diff @ notes link",
    "fold": "fold @ notes",
    "grep": "grep @ one notes",
    "head": "head @ notes",
    "hexdump": "hexdump @ notes",
    "join": "join @ notes link",
    "jq": "jq @ . data.json",
    "nl": "nl @ notes",
    "od": "od @ notes",
    "paste": "paste @ notes link",
    "rev": "rev @ notes",
    "rg": "rg @ one notes",
    "sed": "sed @ p notes",
    "sort": "sort @ empty",
    "strings": "strings @ notes",
    "tac": "tac @ notes",
    "tail": "tail @ notes",
    "tr": "tr @ a b < notes",
    "uniq": "uniq @ notes",
    "wc": "wc @ notes",
    "xxd": "xxd @ notes",
    **{name: f"{name} notes | {name} -c @" for name in CHECKSUMS},
    "date": "date @",
    "env": "env @",
    "hostname": "hostname @",
    "id": "id @",
    "nproc": "nproc @",
    "printenv": "printenv @ PATH",
    "ps": "ps @",
    "seq": "seq @ 3",
    "sleep": "sleep @ 0",
    "uname": "uname @",
    "whoami": "whoami @",
    "git": "git @ status",
    "git blame": "git blame @ notes",
    "git branch": "git branch @",
    "git cat-file": "git cat-file @ -p HEAD",
    "git check-ignore": "git check-ignore @ ignored",
    "git config": "git config @ core.bare",
    "git count-objects": "git count-objects @",
    "git describe": "git describe @ HEAD",
    "git diff": "git diff @ HEAD",
    "git diff-tree": "git diff-tree @ HEAD",
    "git for-each-ref": "git for-each-ref @",
    "git grep": "git grep @ -e one",
    "git log": "git log @ notes",
    "git ls-files": "git ls-files @ notes",
    "git ls-tree": "git ls-tree @ HEAD",
    "git merge-base": "git merge-base @ main HEAD",
    "git reflog": "git reflog @",
    "git reflog show": "git reflog show @ main",
    "git remote": "git remote @",
    "git remote get-url": "git remote get-url @ origin",
    "git rev-list": "git rev-list @ HEAD",
    "git rev-parse": "git rev-parse @ HEAD",
    "git shortlog": "git shortlog @ HEAD",
    "git show": "git show @ HEAD",
    "git show-ref": "git show-ref @ refs/tags/v1",
    "git stash list": "git stash list @",
    "git stash show": "git stash show @",
    "git status": "git status @",
    "git tag": "git tag @",
    "git version": "git version",
    "git worktree list": "git worktree list @",
}
WRAPPERS = {
    "bash": "bash @ -c 'ls src'",
    "command": "command @ ls src",
    "dash": "dash @ -c 'ls src'",
    "env": "env LC_ALL=C ls src",
    "nice": "nice @ ls src",
    "sh": "sh @ -c 'ls src'",
    "time": "time @ ls src",
    "timeout": "timeout @ 60 ls src",
}

# Where the value 1 will not do, by option, or by program and option.
VALUES = {
    "notes": "--exclude -newer -samefile --reference date:-r grep:-f rg:-f git-grep:-f",
    "HEAD": "--contains --merged --no-contains --no-merged --points-at",
    "f": "-type -xtype",
    "root": "-user -group ps:-u",
    "2020-01-01": "-newermt",
    "egrep": "-regextype",
    "text": "--binary-files",
    "time": "ls:--sort",
    "atime": "--time",
    "iso": "--time-style --date",
    "today": "date:--date",
    "date": "--rfc-3339",
    "path": "rg:--sort",
    "pid": "ps:--sort ps:-o",
    "refname": "--sort",
    "never": "--color",
    "c": "rg:-t rg:-T --type --type-not",
    "a": "nl:-b --body-numbering",
    "ln": "nl:-n",
    "x": "od:-A od:-t strings:-t",
    "s": "strings:-e",
    "p": "sed:-e --expression",
    "auto": "join:-o",
    "%g": "seq:-f",
    "tmpfs": "df:-t",
    '"%x"': "hexdump:-e",
    "src": "git:-C",
    "M": "--diff-filter",
    "v1": "--match",
    "1,1": "git-blame:-L",
}
VALUE_FOR = {key: value for value, keys in VALUES.items() for key in keys.split()}

# Options that do not suit their row's example.
APART = {
    **{name: f"{name} -b -t -z notes; {name} --tag notes" for name in CHECKSUMS},
    **{name: f"{name} -x -c ls" for name in ("bash", "dash", "sh")},
    "cut": "cut -b 1 notes; cut -c 1 notes; cut --characters 1 notes; cut --fields 1 notes; "
    "cut -f 1 notes",
    "find": "find -H src; find -L src; find -P src; "
    "find src -not -empty -a -true -and -true -o -false -or -false",
    "git cat-file": "git cat-file -e HEAD; git cat-file -p HEAD; git cat-file -s HEAD; "
    "git cat-file -t HEAD; git cat-file --batch; git cat-file --batch-check",
    "git config": "git config -l; git config --list --name-only",
    "git diff": "git diff --no-index notes notes",
    "git grep": "git grep -e one --and --not -e two --or -e three",
    "git log": "git log -L 1,1:notes",
    "git ls-files": "git ls-files -i -x ignored -o; git ls-files --ignored -x ignored -o",
    "git show": "git show -L 1,1:notes",
    "id": "id -n -u; id -r -u",
    "jq": "jq --arg a 1 . data.json; jq --argjson a 1 . data.json; jq -f data.json data.json",
    "rg": "rg --type-list",
    "tail": "timeout 0.01 tail -F notes || :; echo | tail -f; echo | tail --follow",
    "time": "time -p ls",
    "tr": "tr -d a < notes; tr --delete a < notes",
}

EVERYDAY = r"""
cat *.c || wc -l ./* 2>/dev/null | sort -rn | head -5
ls -la && git status --short 2>&1 | tail -n +2
grep -rn --include=*.c one . | cut -d: -f1 | sort | uniq -c
find . -type f \( -name '*.c' -o -name '*.h' \) -not -path './.git/*' -mtime -1 -size -9k
sed -n '1,20p;$p' ./*.c
sed -n -e '/one/,/two/{s/[[:space:]]*$//;p}' -- *.c
sed -E 's|[^/]*/(w+)|\1 w out|gI; y/we/ew/; 2q' notes
sed ':a;N;$!ba;s/\n/ /g' notes
sort -- *.c
sort -t, -k2,2n src/*.c
uniq - < notes
(cd src && /bin/ls -1) >/dev/null
echo "$(git rev-parse --show-toplevel)/${HOME##*/}" >&2
for f in src/*.c; do echo "$f"; head -n3 "$f"; done
if [ -f notes ]; then LC_ALL=C wc -c < notes; fi
cut -d $'\t' -f1 notes 11>/dev/null
cat <<< 'rm notes > out'
date -u +%F -d yesterday
git --no-pager log --oneline -n5 --format='%h %s' -- '*.c'
git diff HEAD~1..HEAD --stat -U0 -- src
git branch -avv --list 'm*'; git tag -l 'v*'; git config --get-regexp core .
bash -euo pipefail -c "timeout 60 nice -n 5 cat notes | sh -c 'wc -l'"
""".strip().splitlines()

MUTATING = r"""
echo x > notes
echo x >> notes
echo x >| notes
echo x &> out
echo x >& out
echo x 1<> notes
echo x 1< notes > /dev/stdout
{ echo x; } > out
cat notes | tee out
echo "$(touch out)"
find . -name notes -delete
find . -name notes -exec touch out ';'
find src -fprint out
find src -name -name -fls out
sed -i s/one/two/ notes
sed -ni 1p notes
sed s/one/two/ notes --in-pl
sed -n 'w out' notes
sed -n -e p -e '1{W out' -e '}' notes
sed 's/one/two/gw out' notes
sed 's/[/]/g;s/w out' notes
sed '1e touch out' notes
sed 's/.*/touch out/e' notes
sed s/one/two/ [-]i notes
sort -ro out notes
sort notes --out=out
sort *.c
sort $(echo -o out) notes
sort {-o,out} notes
uniq notes out
uniq src/*.c
dash -c 'uniq notes 11>/dev/null'
dash -c "sort \$'--' -o out notes"
dash -c 'sort $"--" -o out notes'
xxd notes -p
xxd -ac notes out
tree -Lo 1 out
file -C -m empty
rg --pre ./bin/ls one notes
/usr/bin/env time -o out true
timeout 60 touch out
bash -c 'sort -o out notes'
bash bin/ls
./bin/ls
PATH=bin ls
env PATH=bin ls
for PATH in bin; do ls; done
printf -v PATH bin; ls
printf %n PATH; ls
: $((PATH = 0)); ls
f=$((PATH = 0)); ls
case $((PATH = 0)) in *) ls ;; esac
for f in $((PATH = 0)); do ls; done
: {PATH}< notes; ls
: 'a[$(touch out)]'; : ${HOME:_}
: 'a[$(touch out)]'; : ${-:_}
: 'a[$(touch out)]'; ((_))
: 'a[$(touch out)]'; f[_]=1
: 'a[$(touch out)]'; f=([_]=1)
: 'a[$(touch out)]'; f=${HOME:_}
: 'a[$(touch out)]'; case ${HOME:_} in esac
: '$(touch out)'; : ${_@P}
test -v 'a[$(touch out)]'
[[ 'a[$(touch out)]' -eq 1 ]]
ls() { touch out; }; ls
git log --output=out
git log *.c
git stash list -- --output=out
git blame -- notes --output=out
git -c diff.external=bin/ls diff
GIT_EXTERNAL_DIFF=bin/ls git diff
git grep -O./bin/ls one
git branch other
git branch -v other
git tag v2
git config a.b c
git config a.b --get
git remote -v remove origin
git reflog expire --expire=all --all
git stash
git stash -- list
""".strip().splitlines()

NOT_INSTALLED = 127

# So that git could change the repository, but does not refresh its index.
OPEN_GIT = "--write", ".git", "--env", "GIT_OPTIONAL_LOCKS=0"
SET_UP = """
git init -q --template= -b main; git config user.name Tester; git config user.email t@example.test
git add .; git commit -qm first; echo 2 >> src/a.c; git commit -qam second; git tag -am one v1
echo 3 >> src/a.c; git stash -q; echo 4 >> list; git remote add origin ../elsewhere
"""


@pytest.fixture
def project(host):
    awkward = ["-i", "--output=out.c", "-delete", "$--", "two words", "new\nline", "$(touch out)"]
    patterns = ["one", "p"]  # They are taken for files once -e has given a pattern.
    for name in ["notes", "list", "src/a.c", "src/b.c", "main.c", *awkward, *patterns]:
        write(host.workspace / name, "one\ntwo\n" if name != "src/b.c" else "")
    for folder in "bin", "0", "10":
        write(host.workspace / folder / "ls", "#!/bin/sh\n: > out\n", mode=0o755)
    write(host.workspace / "empty")
    write(host.workspace / "data.json", "{}")
    write(host.workspace / ".gitignore", "ignored\n")
    (host.workspace / "link").symlink_to("notes")
    host.native("sh", "-ec", SET_UP, check=True)
    return host


def objection(host, script, *flags):
    done = host.corral("decide", "--json", *flags, "command", "--", "bash", "-c", script)
    decision = json.loads(done.stdout)
    assert decision.get("read_only", False) != bool(decision.get("not_read_only"))
    return decision.get("not_read_only")


def changes_by(host, script, flags=OPEN_GIT):
    flags = ["--txn", "dry-run", *flags]
    done, report = host.report("bash", "-c", script, flags=flags, under=NO_SYNCS, errors="replace")
    assert "changes" in report, done.stderr
    return done, [change["path"] for change in report["changes"]]


def rows(table):
    lines = subprocess.check_output([program("readers")], text=True).splitlines()
    return [fields[1:] for fields in (line.split("\t") for line in lines) if fields[0] == table]


def options_in(listed, grammar):
    """Each as its name and what follows the name, by runtime/policy/read_only_table.h."""
    for name, rest in re.findall(r"(-[^=? ]+)(\S*)", listed):
        if grammar == "words" or name.startswith("--"):
            yield name, rest
        else:
            yield from ((f"-{letter}", rest) for letter in name[1:])


def spell(row, name, rest):
    if (name, rest) == ("--format", "?"):
        return "--format=%h"
    if not rest.startswith("="):
        return name.replace("#", "1")
    value = rest[1:] or VALUE_FOR.get(f"{row.replace(' ', '-')}:{name}") or VALUE_FOR.get(name, "1")
    return f"{name} {shlex.quote(value)}"


def is_installed(host, row):
    builtins = ":", "cd", "command", "exit", "time", "type"
    return row in builtins or shutil.which(row.split()[0], path=host.env["PATH"])


def check_harmless(host, commands, worst):
    """A command must not complain, and `worst` is the highest status that it may end with."""
    for start in range(0, len(commands), 50):
        batch = commands[start : start + 50]
        assert not objection(host, "\n".join(batch))
    script = "".join(
        f"({command}\n) >/dev/null 2>/tmp/said; (($? <= {worst})) && "
        f"{'[ ! -s /tmp/said ]' if worst else ':'} || "
        f"{{ echo {shlex.quote(command)}; head -n1 /tmp/said; }}\n"
        for command in commands
    )
    done, changes = changes_by(host, f". {write(host.workspace / 'script', script)}")
    assert (done.returncode, changes) == (0, []), done.stderr
    assert not done.stdout, done.stdout


def test_every_row_has_an_example():
    assert sorted(READERS) == sorted(row[0] for row in rows("readers"))
    assert sorted(WRAPPERS) == sorted(row[0] for row in rows("wrappers"))


def test_every_example_succeeds_and_changes_nothing(project):
    examples = [*READERS.items(), *WRAPPERS.items(), *APART.items()]
    commands = [text.replace("@", "") for row, text in examples if is_installed(project, row)]
    check_harmless(project, [text.replace("; ", " && ") for text in commands] + EVERYDAY, worst=0)


def test_every_harmless_option_is_known_to_its_program_and_changes_nothing(project):
    """One that took a value against the table's word, or took none, would upset the operands."""
    commands = [
        examples[row].replace("@", spell(row, name, rest))
        for table, examples in (("readers", READERS), ("wrappers", WRAPPERS))
        for row, grammar, harmless, _ in rows(table)
        if is_installed(project, row)
        for name, rest in options_in(harmless, grammar)
        if name not in re.split("[ ;]", APART.get(row, ""))
    ]
    check_harmless(project, commands, worst=1)


def test_each_mutating_command_is_rejected_and_does_change_something(project):
    for command in MUTATING:
        assert objection(project, command), command
        done, changes = changes_by(project, command)
        assert changes or done.returncode == NOT_INSTALLED, (command, done.stderr)


def test_git_refreshes_its_index_only_where_the_policy_lets_it(project):
    os.utime(project.workspace / "notes", (1, 1))
    assert changes_by(project, "git status; git diff", flags=())[1] == []
    assert changes_by(project, "git status; git diff", ["--write", ".git"])[1] == [".git/index"]
