corral(1)

# NAME

corral - run commands in Linux sandboxes

# SYNOPSIS

*corral run* [_OPTIONS_] *--* _COMMAND_ [_ARG_...]++
*corral* _COMMAND_ [_OPTIONS_]++
*corral help* [_COMMAND_] [*--all*]++
*corral --version*

# DESCRIPTION

Corral runs a command that nobody has read. The command can write to its
workspace and use your toolchains. It cannot see the rest of your files, reach a
host that you have not named, or leave a process behind. Corral checks each
boundary before the command starts, and refuses to run with less isolation than
was asked for.

A _policy_ says what is allowed: see *corral-policy*(5). A _session_ is one
sandbox, and an _execution_ is one command in it. If no sandbox will start,
*corral doctor* says why.

Every command, and every group of commands, takes *-h* or *--help*. Corral's own
messages go to standard error and begin with "corral: ". _SECONDS_ may have a
fraction or a unit, as in 0.5 and 50ms. A _SIZE_ is in bytes, or has K, M, G or
T. An _AGE_ is in seconds, or has s, m, h or d.

; reference
# EXIT STATUS

*run* and *session exec* exit with the command's own status, or else with:

*124*
	*--timeout* ended it.

*125*
	Corral refused or failed.

*126*
	The program is there, but cannot be executed.

*127*
	The program was not found in the sandbox.

*128* + _N_
	Signal _N_ ended it.

The other commands exit with 0, with 1 when the answer is no, and with 125 on
any other failure.

# ENVIRONMENT

*XDG_STATE_HOME*
	Stored data is in its folder _corral_, by default _~/.local/state/corral_.
	No sandbox sees it.

*NO_COLOR*
	Turns colour off.

*CORRAL_SANDBOX*
	Inside a sandbox, it holds the profile's name.

# SEE ALSO

*corral-bwrap*(1), *libcorral*(3), *corral-policy*(5)

The whole manual is in _share/doc/corral_, below the prefix that Corral is
installed in.
