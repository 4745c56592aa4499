"""A small project in each language builds and passes its tests, offline and with no options.

Where it has a dependency, the real tool first downloads that outside the sandbox, from a registry
in a scratch folder, which is then removed.
"""

import hashlib
import json
import os
import shutil
import zipfile
from pathlib import Path

import pytest
from harness import write

pytestmark = pytest.mark.heavy

MAVEN_REPOSITORY = Path("/usr/share/maven-repo")


def lay_out(folder, files):
    for name, text in files.items():
        write(folder / name, text)
    return folder


def pack(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return path


def output(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def state_of(folder):
    return {path: path.lstat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def first_on_path(host, *folders):
    host.env["PATH"] = ":".join(map(str, [*folders, host.env["PATH"]]))


def users_own(variable, name):
    """The real user's installation of a version manager, which no package supplies."""
    folder = Path(os.environ.get(variable, Path.home() / name))
    if not os.access(folder, os.R_OK | os.X_OK):
        pytest.skip(f"this user has no ~/{name}")
    return folder


def test_cmake_builds_a_shared_library_and_ctest_passes(host):
    lay_out(
        host.workspace,
        {
            "CMakeLists.txt": """
                cmake_minimum_required(VERSION 3.16)
                project(sample C)
                add_library(answer SHARED answer.c)
                add_executable(check check.c)
                target_link_libraries(check answer)
                enable_testing()
                add_test(answers check)
            """,
            "answer.c": "int answer(void) { return 42; }\n",
            "check.c": "int answer(void);\nint main(void) { return answer() != 42; }\n",
        },
    )
    done = host.sh("cmake -S . -B build && cmake --build build && cd build && ctest")
    assert "100% tests passed" in output(done)
    output(host.native("build/check"))


def wheel(folder):
    about = "greet-1.0.dist-info"
    return pack(
        folder / "greet-1.0-py3-none-any.whl",
        {
            "greet.py": "def main():\n    print('hello')\n",
            f"{about}/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
            f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{about}/entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
            f"{about}/RECORD": "",
        },
    )


VENV = "-m venv --without-pip --system-site-packages"  # Unpacking pip takes seconds.


def test_a_virtual_environment_is_made_filled_and_used(host):
    package = wheel(host.workspace / "wheels")
    done = host.sh(f"""set -e
        /usr/bin/python3 {VENV} .venv; . .venv/bin/activate
        python -m pip install -q --no-index {package}; greet""")
    assert output(done) == output(host.run(".venv/bin/greet")) == "hello\n"
    assert output(host.native(".venv/bin/greet")) == "hello\n"


def test_a_program_from_pipx_runs(host):
    shared = host.home / ".local/pipx/shared"
    output(host.native("/usr/bin/python3", *VENV.split(), shared))
    # With a recent pip in its place, pipx has nothing to download or upgrade.
    write(shared / "bin/pip")
    (next(shared.glob("lib/*/site-packages")) / "pip").symlink_to(
        "/usr/lib/python3/dist-packages/pip"
    )
    env = {"PIP_NO_INDEX": "1", "PIP_CONFIG_FILE": os.devnull, "PIPX_HOME": str(shared.parent)}
    output(host.native("pipx", "install", wheel(host.outside), env=env))
    first_on_path(host, host.home / ".local/bin")
    assert output(host.sh("greet")) == "hello\n"


def test_pyenv_chooses_the_same_python_as_outside(host):
    pyenv = users_own("PYENV_ROOT", ".pyenv")
    first_on_path(host, pyenv / "shims", pyenv / "bin")
    chosen = max(path.parents[1].name for path in pyenv.glob("versions/*/bin/python3"))
    write(host.workspace / ".python-version", chosen)
    script = f"""python3 {VENV} .venv &&
        .venv/bin/python -c 'import sqlite3, ssl, sys; print(sys.base_prefix)'"""
    assert output(host.sh(script)) == f"{pyenv}/versions/{chosen}\n"


def test_npm_installs_and_runs_scripts_with_a_node_laid_out_by_nvm(host):
    node, npm = (Path(shutil.which(name)).resolve() for name in ("node", "npm"))
    version = host.home / ".nvm/versions/node/v20"
    (version / "bin").mkdir(parents=True)
    shutil.copy(node, version / "bin")
    shutil.copytree(npm.parents[1], version / "lib/node_modules/npm")
    (version / "bin/npm").symlink_to("../lib/node_modules/npm/bin/npm-cli.js")
    first_on_path(host, version / "bin")

    project = {"scripts": {"test": "where"}, "dependencies": {"where": "file:where"}}
    lay_out(
        host.workspace,
        {
            "package.json": json.dumps(project),
            "where/package.json": json.dumps({"name": "where", "version": "1.0.0", "bin": "x.js"}),
            "where/x.js": "#!/usr/bin/env node\nconsole.log(process.execPath);\n",
        },
    )
    done = host.sh("npm install --silent --offline && npm test --silent")
    assert output(done) == f"{version}/bin/node\n"


def crate_registry(host):
    folder = host.outside / "registry"
    lay_out(
        folder / "answer-1.0.0",
        {
            "Cargo.toml": '[package]\nname = "answer"\nversion = "1.0.0"\n',
            "src/lib.rs": "pub const ANSWER: u8 = 42;\n",
        },
    )
    output(host.native("tar", "czf", "answer.crate", "answer-1.0.0", cwd=folder))
    digest = hashlib.sha256((folder / "answer.crate").read_bytes()).hexdigest()
    entry = {"name": "answer", "vers": "1.0.0", "deps": [], "features": {}, "cksum": digest}
    index = lay_out(
        folder / "index",
        {
            "config.json": json.dumps({"dl": f"file://{folder}/{{crate}}.crate"}),
            "an/sw/answer": json.dumps(entry) + "\n",
        },
    )
    commit = "git init -q && git add . && git -c user.name=x -c user.email=x@x commit -qm x"
    output(host.native("sh", "-c", commit, cwd=index))
    return folder


@pytest.mark.parametrize("source", ["system", "rustup"])
def test_cargo_tests_a_crate_whose_dependency_was_downloaded_before(host, source):
    if source == "rustup":
        host.env["RUSTUP_HOME"] = str(users_own("RUSTUP_HOME", ".rustup"))
        first_on_path(host, users_own("CARGO_HOME", ".cargo") / "bin")
    registry = crate_registry(host)
    lay_out(
        host.workspace,
        {
            ".cargo/config.toml": f'[registries.own]\nindex = "file://{registry}/index"\n',
            "Cargo.toml": """
                [package]
                name = "sample"
                version = "0.1.0"
                edition = "2021"
                [dependencies]
                answer = { version = "1", registry = "own" }
            """,
            "src/main.rs": "fn main() {}\n#[test]\nfn t() { assert_eq!(answer::ANSWER, 42); }\n",
        },
    )
    output(host.native("cargo", "fetch"))
    shutil.rmtree(registry)
    # Cargo then has to unpack the crate, in its store.
    shutil.rmtree(host.home / ".cargo/registry/src")
    before = state_of(host.home / ".cargo")

    assert "1 passed" in output(host.run("cargo", "test"))
    assert output(host.run("rustc", "-V")) == output(host.native("rustc", "-V"))
    assert state_of(host.home / ".cargo") == before


def go_project(host):
    """Returns the variables with which Go downloads its dependency."""
    module, versions = "example.test/answer", host.outside / "proxy/example.test/answer/@v"
    sources = {"go.mod": f"module {module}\n", "a.go": "package answer\nconst Answer = 42\n"}
    pack(versions / "v1.0.0.zip", {f"{module}@v1.0.0/{name}": sources[name] for name in sources})
    lay_out(versions, {"v1.0.0.mod": sources["go.mod"], "v1.0.0.info": '{"Version": "v1.0.0"}'})
    lay_out(
        host.workspace,
        {
            "go.mod": f"module sample\ngo 1.19\nrequire {module} v1.0.0\n",
            "a.go": f'package sample\nimport "{module}"\nconst Twice = 2 * answer.Answer\n',
            "a_test.go": 'package sample\nimport "testing"\n'
            "func TestTwice(t *testing.T) { if Twice != 84 { t.Fail() } }\n",
        },
    )
    return {"GOPROXY": f"file://{host.outside}/proxy", "GOSUMDB": "off"}


def test_go_tests_a_module_whose_dependency_was_downloaded_before(host):
    output(host.native("go", "mod", "tidy", env=go_project(host)))
    shutil.rmtree(host.outside / "proxy")
    before = state_of(host.home / "go")
    assert output(host.run("go", "test", "-vet=off")).startswith("PASS\n")
    assert state_of(host.home / "go") == before


def test_the_caches_preset_keeps_what_go_downloads_apart_from_the_users(host):
    download = [f"--env={name}={value}" for name, value in go_project(host).items()]
    flags = ["--preset", "caches"]
    output(host.run("go", "mod", "tidy", flags=[*flags, *download, "--read", host.outside]))
    output(host.run("go", "build", flags=flags))
    assert os.listdir(host.home / ".cache") == ["corral"] and not (host.home / "go").exists()
    assert host.run("go", "build", flags=["--env=GOPROXY=off"]).returncode == 1


def maven_plugin(name):
    versions = os.listdir(MAVEN_REPOSITORY / f"org/apache/maven/plugins/maven-{name}-plugin")
    newest = max(versions, key=lambda version: [int(part) for part in version.split(".")])
    return (
        f"<plugin><artifactId>maven-{name}-plugin</artifactId><version>{newest}</version></plugin>"
    )


def test_maven_tests_a_project_whose_plugins_were_downloaded_before(host):
    (host.home / ".m2").mkdir()
    output(host.native("cp", "-rs", MAVEN_REPOSITORY, host.home / ".m2/repository"))
    lay_out(
        host.workspace,
        {
            "pom.xml": f"""<project>
                <modelVersion>4.0.0</modelVersion>
                <groupId>sample</groupId><artifactId>sample</artifactId><version>1</version>
                <properties>
                  <maven.compiler.source>11</maven.compiler.source>
                  <maven.compiler.target>11</maven.compiler.target>
                </properties>
                <dependencies><dependency>
                  <groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version>
                </dependency></dependencies>
                <build><plugins>
                  {"".join(map(maven_plugin, ["resources", "compiler", "surefire"]))}
                </plugins></build>
            </project>""",
            ".mvn/jvm.config": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            "src/test/java/AnswerTest.java": """public class AnswerTest {
                @org.junit.Test public void adds() { org.junit.Assert.assertEquals(2, 1 + 1); }
            }""",
        },
    )
    before = state_of(host.home / ".m2")
    assert "Tests run: 1, Failures: 0, Errors: 0" in output(host.run("mvn", "-B", "-o", "test"))
    assert state_of(host.home / ".m2") == before


def test_a_database_server_serves_a_client_and_keeps_its_data(host):
    # It is one program under two names. The package with this one starts no service.
    (host.workspace / "redis-server").symlink_to(shutil.which("redis-check-rdb"))
    script = """set -e
        mkfifo /tmp/log; ./redis-server --bind 127.0.0.1 > /tmp/log &
        exec 3< /tmp/log; grep -q 'Ready to accept' <&3
        redis-cli incr runs; redis-cli shutdown save; wait $!"""
    assert [output(host.sh(script)) for _ in range(2)] == ["1\n", "2\n"]
