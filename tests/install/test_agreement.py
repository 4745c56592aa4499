"""Help, the manual, completion, the library's exports and the schema all say the same."""

import json
import re
import shlex
import subprocess

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from installed import HANG, PREFIX, corral, groups, help_of, options_in, run, verbs


def page(name):
    """As `man` shows it, which must be with no complaint, on lines that are not broken."""
    command = "man", "--warnings", "--nh", "--nj", "-l", PREFIX / f"share/man/man{name[-1]}/{name}"
    env = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "MANWIDTH": "2000"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=HANG)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def section(text, heading):
    return re.search(rf"^{re.escape(heading)}.*\n((?: {{4}}.*\n|\n)*)", text, re.MULTILINE)[1]


def candidates(*words):
    kind, *lines = corral("__complete", *words).splitlines()
    assert kind == "words"
    return [line.split()[0] for line in lines]


def refusal(*arguments):
    command = [PREFIX / "bin/corral", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=HANG)
    assert done.returncode == 125
    return done.stderr


def test_every_level_has_help_with_an_example_that_parses():
    assert {"run", "txn undo-restore"} <= set(verbs())
    for command in groups() + verbs():
        example = re.search(r"\nExample:\n  (.*)", help_of(command))[1]
        line = re.search(r"corral (.*?)\)?( [<>] \S+)?$", example)[1]
        words = shlex.split(line)
        words.insert(words.index("--") if "--" in words else len(words), "--help")
        assert corral(*words).startswith(f"Usage: corral {command}")


def test_every_mistyped_command_and_option_gets_a_suggestion():
    for command in groups()[1:] + verbs():
        typo = command + command[-1]
        assert f"the nearest is `corral {command}`" in refusal(*typo.split())
    for verb in verbs():
        option = options_in(help_of(verb))[0]
        assert f"the nearest is {option};" in refusal(*verb.split(), option + option[-1])


def test_completion_has_each_command_and_its_options():
    for group in groups():
        names = [verb.split() for verb in verbs() if verb.startswith(f"{group} ".lstrip())]
        steps = {name[len(group.split())] for name in names}
        assert sorted(candidates(*group.split(), "")) == sorted(steps)
    for verb in verbs():
        assert sorted(candidates(*verb.split(), "--")) == sorted(options_in(help_of(verb)))


@pytest.mark.parametrize(
    "line",
    [
        "policy show --profile {}",
        "policy show --preset {}",
        "policy presets {}",
        "run --txn {} -- true",
        "audit query --outcome {}",
        "audit query --domain {}",
        "audit query --action {}",
        "decide file {} x",
    ],
)
def test_each_value_that_is_offered_is_accepted(line, project):
    (project / "x").touch()
    values = candidates(*line.partition("{}")[0].split(), "")
    assert len(values) >= 2
    for value in values:
        corral(*line.format(value).split())


def test_the_page_has_each_command_with_its_options_and_example():
    text = page("corral.1")
    assert len(re.findall(r"^ {3}corral ", text, re.MULTILINE)) == len(verbs())
    for verb in verbs():
        usage, _, summary, *_, example = help_of(verb).splitlines()
        part = section(text, f"   {usage.removeprefix('Usage: ')}")
        assert summary in part and example.strip() in part
        for family in re.findall(r"It takes the ([A-Z ]+)\.", part):
            part += section(text, family)
        assert sorted([*options_in(part), "--help"]) == sorted(options_in(help_of(verb)))


def test_the_manual_names_each_option():
    text = "".join(path.read_text() for path in PREFIX.glob("share/doc/corral/*.md"))
    named = set(re.findall(r"--[a-z-]+", text))
    assert {option for verb in verbs() for option in options_in(help_of(verb))} - named == set()


def test_the_page_of_corral_bwrap_has_its_options():
    options = options_in(run(PREFIX / "bin/corral-bwrap", "--help"))
    assert "--as-pid-1" in options
    assert options_in(section(page("corral-bwrap.1"), "OPTIONS")) == options


def test_the_librarys_page_has_its_exports_and_constants():
    text = page("libcorral.3")
    symbols = run("nm", "-D", "--defined-only", next(PREFIX.rglob("libcorral.so")))
    exports = re.findall(r" T (\w+)@@", symbols)
    assert "corral_run" in exports
    declared = re.findall(r"^ {7}\w[\w ]* \*?(corral_\w+)\(.*\);$", text, re.MULTILINE)
    assert sorted(declared) == sorted(exports)

    constants = re.compile(r"CORRAL_\w+ = ")
    assert constants.findall(text) == constants.findall((PREFIX / "include/corral.h").read_text())


def test_the_librarys_example_runs(project):
    (project / "host.c").write_text(section(page("libcorral.3"), "EXAMPLE"))
    folder = next(PREFIX.rglob("libcorral.so")).parent
    run("cc", "host.c", f"-I{PREFIX}/include", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lcorral")
    assert run("./a.out") == "hello\n"


def test_the_policys_page_has_the_schemas_keys_and_words(project):
    run("protoc", "-I", PREFIX / "share/corral/proto", "-oschema", "corral/policy.proto")
    schema = FileDescriptorSet.FromString((project / "schema").read_bytes()).file[0]
    messages = {f".corral.{message.name}": message for message in schema.message_type}

    def keys(message, path):
        for field in message.field:
            yield path + field.name
            if field.type_name in messages:
                step = "[]." if field.label == field.LABEL_REPEATED else "."
                yield from keys(messages[field.type_name], path + field.name + step)

    text = page("corral-policy.5")
    listed = re.findall(r"^ {7}(\S+): ", section(text, "KEYS"), re.MULTILINE)
    assert listed == list(keys(messages[".corral.Policy"], ""))

    for enum in schema.enum_type:
        prefix = enum.value[0].name.removesuffix("UNSPECIFIED")
        lines = re.findall(r"^ {7}([a-z_, ]+)$", section(text, f"   {enum.name}"), re.MULTILINE)
        words = [value.name.removeprefix(prefix).lower() for value in enum.value[1:]]
        assert ", ".join(line for line in lines if line[0] != " ") == ", ".join(words)


def test_the_policys_example_is_valid(project):
    example = section(page("corral-policy.5"), "EXAMPLE")
    assert json.loads(example)["files"]
    (project / "policy.json").write_text(example)
    corral("policy", "check", "policy.json")
