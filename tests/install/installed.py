"""What tests/install/build left in the folder CORRAL_BUILT, and how to run and read it."""

import functools
import os
import re
import subprocess
from pathlib import Path

BUILT = Path(os.environ["CORRAL_BUILT"])
PREFIX = BUILT / "prefix"

# A timeout only turns a hang into a failure.
HANG = 120


def run(*command, **options):
    """Returns the output of a command that must succeed."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=HANG, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def corral(*arguments, **options):
    return run(PREFIX / "bin/corral", *arguments, **options)


@functools.cache
def help_of(command):
    return corral(*command.split(), "--help")


def verbs():
    """Every command, by all of its words."""
    listing = help_of("").partition("Commands:\n")[2].partition("\n\n")[0]
    return [re.match(r"  ([a-z -]+?) +[A-Z]", line)[1] for line in listing.splitlines()]


def groups():
    """The words that lead towards a command, from none at all."""
    names = [verb.split() for verb in verbs()]
    return sorted({" ".join(words[:count]) for words in names for count in range(len(words))})


def options_in(text):
    """The long options that start a line."""
    return re.findall(r"^ *(?:-\w, )?(--[a-z0-9-]+)", text, re.MULTILINE)
