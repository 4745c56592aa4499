"""Toolchains that the environment names, programs named by path, and the target's environment."""

import os
import shutil
from errno import ENOENT, EROFS

import pytest
from harness import CORRAL, write

VARIABLES = {
    "RUSTUP_HOME": "toolchains/stable/bin/rustc",
    "JAVA_HOME": "bin/java",
    "GOROOT": "bin/go",
    "DOTNET_ROOT": "dotnet",
}


def fails_with(done, errnum):
    return done.returncode in (1, 2) and done.stderr.endswith(f": {os.strerror(errnum)}\n")


def script(path, body="echo ran"):
    return write(path, f"#!/bin/sh\n{body}\n", 0o755)


def on_path(host, folder):
    return {"PATH": f"{folder}:{host.env['PATH']}"}


def visible(host, *paths, **options):
    """Those of the paths that exist in the sandbox."""
    done = host.run("ls", "-d", *paths, **options)
    assert done.returncode in (0, 2), done.stderr
    return done.stdout.splitlines()


def environment(host, **options):
    return dict(entry.split("=", 1) for entry in host.run("env", **options).stdout.splitlines())


@pytest.mark.parametrize(
    ("tool", "needs", "secret"),
    [
        (".pyenv/shims/python3", ".pyenv/versions/3.12/lib/os.py", ".pypirc"),
        (".nvm/versions/node/v20/bin/node", ".nvm/versions/node/v20/lib/npm.js", ".nvm/.npmrc"),
        (".cargo/bin/rustup", ".rustup/toolchains/stable/lib/std", ".cargo/credentials.toml"),
        (".local/bin/black", ".local/lib/python3/black.py", ".local/share/keyrings/login"),
        ("miniconda/bin/conda", "miniconda/lib/conda.py", "miniconda/etc/token"),
        ("bin/tool", "bin/tool.conf", "lib/notes"),
    ],
)
def test_a_toolchain_on_path_is_mounted_narrowly_and_read_only(host, tool, needs, secret):
    needs = write(host.home / needs, "stand-in")
    tool = script(host.home / tool, f"cat {needs}")
    secrets = write(host.home / secret), write(host.home / ".ssh/id")
    env = on_path(host, tool.parent)

    assert host.run(tool.name, env=env).stdout == "stand-in"
    assert visible(host, *secrets, env=env) == []
    assert fails_with(host.run("touch", tool, env=env), EROFS)
    assert fails_with(host.run("touch", needs, env=env), EROFS)
    assert visible(host, tool, needs) == []


@pytest.mark.parametrize("option", ["--read", "--write"])
def test_granting_part_of_a_toolchain_keeps_the_rest(host, option):
    needs = write(host.home / ".rustup/toolchains/stable/lib/std", "stand-in")
    tool = script(host.home / ".cargo/bin/rustup", f"cat {needs}")
    done = host.run("rustup", flags=[option, "~/.cargo"], env=on_path(host, tool.parent))
    assert (done.stdout, done.stderr) == ("stand-in", "")


def test_a_folder_on_path_in_the_workspace_brings_in_nothing_else(host):
    outside = write(host.home / ".rustup/toolchains/stable/lib/std")
    tool = script(host.workspace / "bin/rustup")
    assert visible(host, outside, tool, env=on_path(host, tool.parent)) == [str(tool)]


def test_tools_can_write_beside_a_toolchain_in_the_private_home(host):
    env = on_path(host, script(host.home / ".cargo/bin/cargo").parent)
    assert host.sh("mkdir $CARGO_HOME/registry $NPM_CONFIG_CACHE", env=env).returncode == 0
    assert os.listdir(host.home / ".cargo") == ["bin"]


def test_a_toolchain_reached_through_a_link_works_as_it_is_spelled(host):
    script(host.home / "sdk/1.2/bin/tool")
    (host.home / "sdk/current").symlink_to("1.2")
    assert host.run("tool", env=on_path(host, host.home / "sdk/current/bin")).stdout == "ran\n"


@pytest.mark.parametrize("moved_by", ["link", "variable"])
def test_the_users_data_stays_hidden_wherever_it_is_kept(host, moved_by):
    tool, secret = script(host.outside / "bin/tool"), write(host.outside / "share/keyrings/login")
    env = on_path(host, tool.parent)
    if moved_by == "link":
        (host.home / ".local").symlink_to(host.outside)
    else:
        env["XDG_DATA_HOME"] = str(host.outside / "share")
    assert visible(host, tool, secret, env=env) == [str(tool)]


def test_a_hidden_toolchain_stays_hidden(host):
    env = on_path(host, script(host.home / "sdk/bin/tool").parent)
    assert host.run("tool", flags=["--hide", "~/sdk"], env=env).returncode == 127
    assert host.run("tool", env=env).returncode == 0


@pytest.mark.parametrize("name", ["home", ".", "home/.ssh", "home/.config", "home/.local"])
@pytest.mark.parametrize("variable", ["PATH", "JAVA_HOME"])
def test_a_variable_never_mounts_a_whole_home_or_its_keys(host, variable, name):
    folder, link = host.root / name, host.outside / "link"
    script(folder / "tool")
    script(folder / "bin/java")
    secret = write(folder / "secret")
    link.symlink_to(folder)
    for value in folder, link:
        env = on_path(host, value) if variable == "PATH" else {variable: str(value)}
        assert visible(host, secret, env=env) == []


@pytest.mark.parametrize("folder", ["/", "/tmp", "/tmp/.", ".", "..", ""])
def test_root_tmp_and_relative_folders_on_path_mount_nothing(host, folder):
    marker = script(host.home / "src/marker")
    assert visible(host, marker, "/sys", env=on_path(host, folder)) == []


def test_a_folder_that_is_not_a_toolchain_after_links_is_not_mounted(host):
    secret = write(host.home / "Documents/secret")
    tool = script(host.home / "sdk/bin/tool")
    (host.home / "sdk/lib").symlink_to(secret.parent)
    (host.home / "bin").symlink_to(secret.parent)
    env = on_path(host, f"{tool.parent}:{host.home}/bin")
    env.update(dict.fromkeys(VARIABLES, f"{host.home}/bin"))
    assert visible(host, secret, tool, env=env) == [str(tool)]
    assert not environment(host, env=env).keys() & VARIABLES.keys()


def test_a_link_in_the_workspace_never_names_a_toolchain(host):
    java = script(host.home / "jdk/bin/java")
    link = host.workspace / "jdk"
    link.symlink_to(host.home / "jdk")
    assert visible(host, java, env={**on_path(host, link / "bin"), "JAVA_HOME": str(link)}) == []
    assert host.run(link / "bin/java").returncode == 127
    assert host.run(java).returncode == 0


@pytest.mark.parametrize(("variable", "tool"), VARIABLES.items())
def test_a_variable_mounts_its_toolchain_read_only(host, variable, tool):
    folder = host.home / "sdks/one"
    script(folder / tool)
    neighbour, env = write(host.home / "sdks/secret"), {variable: str(folder)}
    done = host.sh(f"${variable}/{tool}; touch ${variable}/new", env=env)
    assert done.stdout == "ran\n"
    assert fails_with(done, EROFS)
    assert visible(host, neighbour, env=env) == []
    assert host.sh(f"${variable}/{tool}", flags=["--env", f"{variable}={folder}"]).stdout == "ran\n"


OTHER_ROOT = """
mount -t tmpfs tmpfs "$1"; cd "$1"; cp "$2" corral; mkdir old
for name in bin sbin lib lib64 usr etc proc dev tmp; do
    if [ -L /$name ]; then cp -P /$name .
    elif [ -d /$name ]; then mkdir $name; mount --rbind /$name $name; fi
done
cp -a "$3"/. .
PATH=$PATH:/usr/sbin:/sbin pivot_root . old
cd "$4"; PATH=$5:$PATH exec /corral run -- tool
"""


@pytest.mark.parametrize(
    ("folder", "needs"),
    [("opt/sdk/bin", "opt/sdk/lib/data"), ("nix/store/a-tool/bin", "nix/store/b-library/data")],
)
def test_programs_in_opt_or_the_nix_store_run(host, folder, needs):
    write(host.home / "tree" / needs, "stand-in")
    script(host.home / "tree" / folder / "tool", f"cat /{needs}")
    arguments = host.outside, CORRAL, host.home / "tree", host.workspace, f"/{folder}"
    done = host.native("unshare", "-Urm", "sh", "-ec", OTHER_ROOT, "sh", *arguments)
    assert (done.stdout, done.stderr) == ("stand-in", "")


@pytest.mark.parametrize("command", ["awk BEGIN{print(1)}", "cc --version", "java -version"])
def test_system_tools_behind_alternatives_work(host, command):
    if not shutil.which(command.split()[0], path=host.env["PATH"]):
        pytest.skip("not installed")
    inside, outside = host.run(*command.split()), host.native(*command.split())
    assert (inside.returncode, inside.stdout, inside.stderr) == (0, outside.stdout, outside.stderr)


def test_a_program_named_by_absolute_path_is_mounted_alone_and_read_only(host):
    tool = script(host.outside / "tool", f'ls {host.outside}; touch "$0"')
    write(host.outside / "neighbour")
    done = host.run(tool)
    assert done.stdout == "tool\n"
    assert fails_with(done, EROFS)
    assert fails_with(host.run("cat", tool), ENOENT)


def test_a_program_named_through_a_link_keeps_that_name(host):
    link = host.home / "alias"
    link.symlink_to(script(host.outside / "tool", 'echo "$0"'))
    assert host.run(link).stdout == f"{link}\n"


def test_naming_a_file_as_the_program_does_not_reveal_it(host):
    tool = script(host.outside / "tool")
    assert host.run(tool, flags=["--hide", host.outside]).returncode == 127
    assert host.run(tool).returncode == 0
    tool.chmod(0o644)
    done = host.run(tool)
    assert (done.returncode, done.stdout) == (126, "")
    assert f"cannot run {tool}: Permission denied" in done.stderr


def test_the_environment_is_built_from_nothing(host):
    kept = {"TERM": "xterm", "LC_TIME": "C", "TZ": "UTC", "NO_COLOR": "1", "PYENV_VERSION": "3"}
    dropped = ["API_TOKEN", "SSH_AUTH_SOCK", "LD_LIBRARY_PATH", "BASH_ENV", "https_proxy", "PATHS"]
    replaced = ["TMPDIR", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR", "CARGO_HOME", "CORRAL_SANDBOX"]
    seen = environment(host, env={**kept, **dict.fromkeys(dropped + replaced, "/from-the-host")})
    del seen["USER"], seen["LOGNAME"]
    assert seen == {
        **kept,
        "PATH": host.env["PATH"],
        "LANG": "C.UTF-8",
        "PWD": str(host.workspace),
        "HOME": str(host.home),
        "TMPDIR": "/tmp",
        "XDG_CACHE_HOME": f"{host.home}/.cache",
        "XDG_CONFIG_HOME": f"{host.home}/.config",
        "XDG_DATA_HOME": f"{host.home}/.local/share",
        "XDG_STATE_HOME": f"{host.home}/.local/state",
        "XDG_RUNTIME_DIR": f"/run/user/{os.geteuid()}",
        "CARGO_HOME": f"{host.home}/.cargo",
        "NPM_CONFIG_CACHE": f"{host.home}/.npm",
        "GIT_CONFIG_GLOBAL": f"{host.home}/.gitconfig",
        "CORRAL_SANDBOX": "workspace-write",
    }


def test_the_policy_passes_on_and_sets_variables(host):
    flags = host.policy({"env": ["FROM_FILE=1", "BOTH=file"]})
    for entry in "PASSED", "UNSET", "SET=a=b c", "EMPTY=", "BOTH=option", "TMPDIR=/var/tmp":
        flags += ["--env", entry]
    seen = environment(host, flags=flags, env={"PASSED": "host"})
    names = "FROM_FILE", "PASSED", "UNSET", "SET", "EMPTY", "BOTH", "TMPDIR"
    assert list(map(seen.get, names)) == ["1", "host", None, "a=b c", "", "option", "/var/tmp"]


def test_a_host_with_no_environment_gets_a_working_one(host):
    done = host.sh('touch "$HOME/note"; echo $PATH', flags=["--no-audit"], under=["env", "-i"])
    assert (done.stdout, done.stderr) == ("/usr/local/bin:/usr/bin:/bin\n", "")


def test_temporary_files_work_when_the_hosts_tmpdir_is_not_mounted(host):
    done = host.sh(
        "mktemp && mkdir ~/.cache/tool", flags=["--no-audit"], env={"TMPDIR": str(host.outside)}
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert (os.listdir(host.outside), os.listdir(host.home)) == ([], ["src"])


@pytest.mark.parametrize(
    ("link", "tool", "needs", "secret"),
    [
        (".local/bin", "apps/tool/bin/tool", "apps/tool/lib/data", "apps/tool/etc/token"),
        ("bin", "Downloads/tool", "Downloads/tool", "Downloads/letter"),
        (".bun/bin", ".bun/g/node_modules/a/tool", ".bun/g/node_modules/b/x", ".bun/g/.npmrc"),
        ("brew/bin", "brew/Cellar/a/1/bin/tool", "brew/opt/b/lib/x", "brew/var/mysql/data"),
        (".local/bin", "maven/bin/m2.conf", "maven/boot/a.jar", "maven/conf/settings.xml"),
    ],
)
def test_a_program_on_path_that_links_elsewhere_runs(host, link, tool, needs, secret):
    needs, secret = write(host.home / needs), write(host.home / secret)
    tool, folder = script(host.home / tool, f"test -e {needs} && echo ran"), host.home / link
    folder.mkdir(parents=True)
    (folder / "tool").symlink_to(os.path.relpath(tool, folder))
    (folder / "data").symlink_to(secret)
    (folder / "folder").symlink_to(secret.parent)
    env = on_path(host, folder)

    assert host.sh("tool", env=env).stdout == "ran\n"
    assert visible(host, secret, env=env) == []
    assert fails_with(host.run("touch", tool, env=env), EROFS)


def test_a_linked_virtual_environment_brings_its_python(host):
    python = host.home / "pythons/3.13/bin/python3"
    python.parent.mkdir(parents=True)
    shutil.copy("/bin/sh", python)
    venv = host.home / ".local/share/pipx/venvs/tool"
    write(venv / "pyvenv.cfg")
    tool = write(venv / "bin/tool", f"#!{venv}/bin/python\necho ran\n", 0o755)
    (venv / "bin/python").symlink_to(python)
    (host.home / ".local/bin").mkdir()
    (host.home / ".local/bin/tool").symlink_to(tool)
    assert host.sh("tool", env=on_path(host, host.home / ".local/bin")).stdout == "ran\n"


def test_a_link_that_a_command_could_have_put_on_path_brings_nothing(host):
    tool = script(host.home / "private/tool")
    (host.home / "bin").mkdir()
    (host.home / "bin/tool").symlink_to(tool)
    env = on_path(host, host.home / "bin")
    assert visible(host, tool, env=env) == [str(tool)]
    assert visible(host, tool, env=env, flags=["--write", "~/bin"]) == []


@pytest.mark.parametrize("command", [".venv/bin/python", ".venv/bin/tool", "tool"])
@pytest.mark.parametrize("version", ["3.13.1", "3.13"])
def test_a_program_that_leads_outside_names_the_options_that_show_it(host, command, version):
    prefix, venv = host.home / "pythons/3.13.1", host.workspace / ".venv"
    (prefix / "bin").mkdir(parents=True)
    shutil.copy("/bin/true", prefix / "bin/python3")
    (prefix.parent / "3.13").symlink_to(prefix.name)
    write(venv / "bin/tool", f"#!{venv}/bin/python -E\n", 0o755)
    (venv / "bin/python").symlink_to(prefix.parent / version / "bin/python3")
    env = on_path(host, venv / "bin")

    done = host.run(command, env=env)
    options = done.stderr.partition("; add ")[2].split()
    assert done.returncode in (126, 127) and options[:2] == ["--read", str(prefix)], done.stderr
    assert host.run(command, env=env, flags=options).returncode == 0


def test_a_link_in_the_workspace_never_gets_a_wide_folder_suggested(host):
    for name, suggested in ("bin/tool", True), (".ssh/bin/tool", False):
        tool, link = script(host.home / name), host.workspace / name.replace("/", "-")
        link.symlink_to(tool)
        advice = host.run(f"./{link.name}").stderr.partition("; add ")[2]
        assert advice == (f"--read {tool}\n" if suggested else "")
