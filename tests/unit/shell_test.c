/*
 * Tests what policy/shell.h finds in a line. Nothing is run.
 */
#include "policy/shell.h"

#include <string.h>

#include "support.h"

static struct corral_script read_line(struct corral_arena *arena, const char *shell,
                                      const char *line)
{
    struct corral_script script;

    cr_assert_eq(
        corral_shell_read(arena, (char *[]){(char *)shell, "-c", (char *)line}, 3, &script), 0);
    return script;
}

static bool runs_probe(const struct corral_script *script)
{
    CORRAL_EACH_IN (step, script->steps, script->n_steps)
        if (strcmp(corral_shell_program(*step), "probe") == 0)
            return true;
    return false;
}

Test(shell, finds_a_command_wherever_it_stands)
{
    static const char *const lines[] = {
        "a; probe",
        "a & probe",
        "a && b || probe",
        "a |& probe",
        "a |\n probe",
        "! probe",
        "(a; (probe))",
        "{ a; probe; } >x 2>&1",
        "if a; then b; elif c; then d; else probe; fi",
        "until probe; do a; done",
        "for x in a $(probe); do b; done",
        "for ((i = 0; i < 3; i++)); do probe; done",
        "case $x in (a|b) c;; *) probe;; esac",
        "f() { probe; }",
        "function f { probe; }",
        "a $(probe)",
        "a \"$(b \"$(probe)\")\"",
        "a `probe`",
        "a \"`b \\`probe\\``\"",
        "a <(probe)",
        "a > >(probe)",
        "a ${x:-$(probe)}",
        "a \"${x:-'$(probe)'}\"",
        "a $((1 + 2)) $(probe)",
        "a $((probe) | b)",
        "a $(case x in x) probe;; esac)",
        "a \"$\\\n(probe)\"",
        "[[ a < b && $(probe) ]]",
        "x=(a $(probe))",
        "a <<E\n$(probe)\nE",
        "a <<-E <<F\n\tE\nF\nprobe",
        "a <<<$(probe)",
        "a # b \\\nprobe",
        "a#b; probe",
        "pro\\\nbe",
        "p\\robe",
        "'pr'\"obe\"",
        "$'\\x70ro\\142e'",
        "$'probe\\0x'",
        "A=1 B+=2 >x probe",
        "/bin/probe",
        "bash -lc probe",
        "sh -ec 'a; probe'",
        "bash -o pipefail -c probe",
        "bash -euo pipefail -c -- probe",
        "busybox sh -c probe",
        "sh <<E\nprobe\nE",
        "env bash -s x <<'E'\nprobe $x\nE",
        "bash <<<probe",
        "eval 'a;' probe",
        "trap probe EXIT",
        "env -i -u A -C dir B=1 probe",
        "env -S 'A=1 probe x'",
        "sudo -nu root -- probe",
        "doas -u root probe",
        "command -p probe",
        "builtin eval probe",
        "exec -a x probe",
        "nice -n 5 ionice -c3 nohup probe",
        "nice -10 probe",
        "time -p probe",
        "time { probe; }",
        "timeout -k 1 --signal=INT \"$t\" probe",
        "setsid -f stdbuf -oL probe",
        "chrt -f 1 taskset -c 0 probe",
        "flock -n x probe",
        "flock x -c 'a; probe'",
        "watch -n 1 'a | probe'",
        "xargs -0 -n1 probe",
        "xargs -I% probe %",
        "find . -exec a {} + -execdir probe {} \\;",
        "busybox probe",
        "strace -f -e trace=file -o log ltrace -c probe",
        "unshare -Urn nsenter -t 1 --net chroot dir probe",
        "prlimit --nofile=9 setpriv --reuid 1 fakeroot probe",
        "valgrind -q --leak-check=full probe",
    };

    CORRAL_EACH (line, lines) {
        CORRAL_AUTO_ARENA struct corral_arena arena = {0};
        struct corral_script script = read_line(&arena, "bash", *line);

        cr_expect(runs_probe(&script), "%s", *line);
        cr_expect_null(script.opaque, "%s: %s", *line, script.opaque);
    }
}

Test(shell, takes_no_text_for_a_command)
{
    static const char *const lines[] = {
        "a probe",
        "a 'b; probe'",
        "a \"b; probe\"",
        "a '$(probe)'",
        "a \"\\$(probe)\"",
        "a \\; probe",
        "a # ; probe",
        "a <<E\nprobe\nE",
        "a <<'E'\n$(probe)\nE",
        "a <<\\E\n`probe`\nE",
        "a \"$(b <<'E'\nit's ) probe\nE\n)\"",
        "a <<<probe",
        "a >probe",
        "x=probe",
        "for probe in probe; do a; done",
        "case probe in probe) a;; esac",
        "probe() { a; }",
        "command -v probe",
        "sh -c a probe",
        "sh probe",
        "env -u probe a",
        "find . -name probe",
        "a $((probe + 1))",
        "a ${probe}",
        "[ -f probe ]",
        "a {} \"${x#'y'}\"",
    };

    CORRAL_EACH (line, lines) {
        CORRAL_AUTO_ARENA struct corral_arena arena = {0};
        struct corral_script script = read_line(&arena, "sh", *line);

        cr_expect_not(runs_probe(&script), "%s", *line);
        cr_expect_null(script.opaque, "%s: %s", *line, script.opaque);
    }
}

Test(shell, marks_what_hides_a_command_and_reads_on)
{
    static const char *const lines[] = {
        "$x",
        "\"$(a)\" b",
        "/bin/r?",
        "{a,b}",
        "eval \"$x\"",
        "sh -c \"a $x\"",
        "a | sh",
        "sh <x",
        "sh <(a)",
        "sh <<E\n$x\nE",
        ". x",
        "source x",
        "alias a=b",
        "hash -p /bin/a b",
        "su",
        "env --odd a",
        "env $x a",
        "env -S 'a \"b\"'",
        "timeout $t a",
        "xargs -I{} sh -c 'a {}'",
        "xargs env",
        "find . -exec {} \\;",
        "a ${x@P}",
        "fi",
        "a )",
        "a | | b",
        "if a; then b",
        "a >;",
        "((a))",
        "a &>x b",
        "a $'\\''",
        "unshare -r",
        "chroot dir",
        "gdb a",
        "parallel a",
        "x='a[$(b)]'; a $((x))",
        "a $((1 + $(b)))",
        "read x; let x",
        "x=$(a); b ${!x}",
        "x=`a`; b ${y:x}",
        "read x; a ${y[x]}",
        "for x in *; do a $((x)); done",
    };

    CORRAL_EACH (line, lines) {
        CORRAL_AUTO_ARENA struct corral_arena arena = {0};
        struct corral_script script =
            read_line(&arena, "sh", corral_arena_printf(&arena, "%s\nprobe", *line));

        cr_expect_not_null(script.opaque, "%s", *line);
        cr_expect(runs_probe(&script), "%s", *line);
    }
}

Test(shell, describes_words_and_redirections)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    struct corral_script script =
        read_line(&arena, "sh", "a | A=1 b '*' *.c \"$x\" $x ~/y >o 2>&1 <i &");

    cr_assert_eq(script.n_steps, 3);
    cr_assert(script.steps[0]->wraps);

    const struct corral_shell_step *step = script.steps[2];
    const struct corral_shell_word *words = step->words;
    cr_assert(step->background && step->piped_from == script.steps[1]);
    cr_assert(step->n_words == 6 && step->n_assigned == 1 && step->n_redirections == 3);
    cr_assert_str_eq(step->assigned[0], "A");
    cr_assert(!words[1].glob && words[2].glob && words[5].tilde);
    cr_assert(words[3].dynamic && words[3].single && words[4].dynamic && !words[4].single);
    cr_assert_eq(step->redirections[0].kind, CORRAL_SHELL_WRITES);
    cr_assert_eq(step->redirections[1].kind, CORRAL_SHELL_COPIES);
    cr_assert_eq(step->redirections[2].kind, CORRAL_SHELL_READS);
}

static char *repeat(struct corral_arena *arena, const char *piece, size_t count)
{
    char *text = corral_arena_alloc(arena, count + 1, strlen(piece)), *end = text;

    while (count--)
        end = stpcpy(end, piece);
    return text;
}

Test(shell, is_opaque_beyond_each_limit)
{
    static const struct {
        const char *piece;
        size_t count;
        const char *why;
    } cases[] = {
        {"a;", CORRAL_SHELL_STEPS_MAX, "too many commands"},
        {"a ", CORRAL_SHELL_WORDS_MAX + 1, "too long"},
        {"a", CORRAL_SHELL_TEXT_MAX, "too long"},
        {"env ", CORRAL_SHELL_DEPTH_MAX, "too deeply"},
        {"eval ", CORRAL_SHELL_DEPTH_MAX, "too deeply"},
    };

    CORRAL_EACH (c, cases) {
        CORRAL_AUTO_ARENA struct corral_arena arena = {0};
        const char *why = read_line(&arena, "sh", repeat(&arena, c->piece, c->count)).opaque;

        cr_expect(why && strstr(why, c->why), "%s: %s", c->piece, why);
        cr_expect_null(read_line(&arena, "sh", repeat(&arena, c->piece, c->count / 4)).opaque, "%s",
                       c->piece);
    }
}

Test(shell, survives_text_that_nests_without_end)
{
    static const char *const pieces[] = {"(",   "$(", "$((", "${",        "\"$(",   "{ ",
                                         "f()", "<(", "if ", "eval \"$(", "$((a) ", "sh <<E\n"};

    CORRAL_EACH (piece, pieces) {
        CORRAL_AUTO_ARENA struct corral_arena arena = {0};

        cr_expect_not_null(read_line(&arena, "bash", repeat(&arena, *piece, 20000)).opaque, "%s",
                           *piece);
    }
}
