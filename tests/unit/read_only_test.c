/*
 * Tests what is called read-only, and the reasons for the rest. Nothing is run here:
 * tests/integration/test_read_only_commands.py does that.
 */
#include "policy/read_only.h"

#include "policy/read_only_arguments.h"
#include "policy/read_only_sed.h"
#include "support.h"

static const char *objection_to(struct corral_arena *arena, const char *line, bool confined)
{
    char *argv[] = {"sh", "-c", (char *)line};
    struct corral_script script;

    cr_assert_eq(corral_shell_read(arena, argv, CORRAL_COUNT(argv), &script), 0);
    return corral_read_only_objection(arena, &script, confined);
}

/* A command that is rejected for a reason, and one like it that is accepted. */
struct contrast {
    const char *rejected, *reason, *accepted;
};

static void expect_contrasts(const struct contrast *contrasts, size_t count)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};

    CORRAL_EACH_IN (one, contrasts, count) {
        const char *said = objection_to(&arena, one->rejected, true);

        cr_expect(said && strstr(said, one->reason), "%s: %s", one->rejected, said ?: "accepted");
        said = objection_to(&arena, one->accepted, true);
        cr_expect_null(said, "%s: %s", one->accepted, said ?: "");
    }
}

Test(read_only, knows_programs_by_name_or_in_the_systems_folders)
{
    static const struct contrast contrasts[] = {
        {"curl example.test", "curl is not known only to read", "echo curl example.test"},
        {"awk 1 a", "awk is not known", "cat a"},
        {"./cat a", "./cat is not known", "/bin/cat a"},
        {"/usr/bin/../../tmp/cat", "is not known", "/usr/bin/cat"},
        {"/cat", "is not known", "/usr/local/bin/cat"},
        {"'git log'", "is not known", "'git' log"},
        {"ls | tee a", "tee is not known", "ls | cat"},
        {"cat `touch a`", "touch is not known", "cat `ls`"},
        {"$program a", "", "cat $a"},
        {"cat 'a", "", "cat 'a'"},
        {"f() { ls; }", "defines the function f", "{ ls; }"},
    };

    expect_contrasts(contrasts, CORRAL_COUNT(contrasts));
}

Test(read_only, reads_options_as_the_program_does)
{
    static const struct contrast contrasts[] = {
        {"sort -ro a", "sort is given -o, which can change something", "sort -rto a"},
        {"sort a --output=b", "--output, which can change", "sort a -- --output=b"},
        {"sort --rev", "--rev, which is not known to be harmless", "sort --reverse"},
        {"sort --reverse=a", "not known to be harmless", "sort --key=1"},
        {"sort -k -o a", "could be a value or an option", "sort -t - a"},
        {"sort -5", "not known to be harmless", "head -5"},
        {"cat --frobnicate", "not known to be harmless", "echo --frobnicate"},
        {"rg -iz a", "-z, which can change something or run", "rg -i a"},
        {"diff -l a b", "run another program", "diff -u a b"},
        {"find -- . -delete", "not known to be harmless", "find . -size -1"},
        {"tree -Lo 1 a", "not known to be harmless", "tree -L 1 a"},
        {"uniq a b", "b, which is one operand more", "uniq -f 1 a"},
        {"uniq a -c", "one operand more", "uniq -c a"},
        {"date 01010000", "would set the clock", "date +%s"},
        {"date -us now", "can change", "date -ud now"},
        {"hostname a", "one operand more", "hostname"},
        {"hostname -f", "not known to be harmless", "hostname -s"},
        {"printf -v a b", "can change", "printf %s -v"},
        {"printf %5ln a", "sets a variable", "printf '%%n%s\\n' a"},
        {"[ ! -v a ]", "can change", "[ ! -f a ]"},
    };

    expect_contrasts(contrasts, CORRAL_COUNT(contrasts));
}

Test(read_only, allows_for_what_a_word_could_become)
{
    static const struct contrast contrasts[] = {
        {"sort *.c", "named like an option", "sort ./*.c"},
        {"sort ?", "named like an option", "cat ?"},
        {"sort [-]o", "named like an option", "sort -- [-]o"},
        {"sort -k*", "another option", "rg --glob=*.c a"},
        {"find . -name a*", "several words", "find . -name 'a*'"},
        {"uniq ./*", "several words", "uniq ~/a"},
        {"sort \"$a\"", "any words", "wc \"$a\""},
        {"sed s/a*/b/", "not a script", "sed 's/a*/b/'"},
        {"sed --expression=s/a*/b/", "not a script", "sed --expression='s/a*/b/'"},
        {"git log -- *", "named like an option", "git log -- '*'"},
        {"echo $((a))", "could set a variable", "echo '$((a))'"},
        {"echo $\\\n[a]", "", "echo $a"},
        {"echo $(\\\n(ls))", "", "echo $(ls)"},
        {"sort $\\\n'-o' a", "two ways", "sort \\\n-r a"},
        {"echo $[a]", "", "echo ${#a}"},
        {"echo ${a:=b}", "could set a variable", "echo ${a:-b}"},
        {"echo ${a[b]}", "could set a variable", "echo ${a%b}"},
        {"echo ${!a}", "could set a variable", "echo ${a}"},
        {"cat <<E\n$((a))\nE", "", "cat <<'E'\n$((a))\nE"},
    };

    expect_contrasts(contrasts, CORRAL_COUNT(contrasts));
}

Test(read_only, judges_redirections_and_assignments)
{
    static const struct contrast contrasts[] = {
        {"ls > a", "it writes to a", "ls > /dev/null"},
        {"(ls) 2>> a", "it writes to a", "(ls) 2>&1"},
        {"ls >&3", "it writes to 3", "ls >&-"},
        {"cat < /dev/tcp/example.test/80", "reaches the network", "cat < a"},
        {"cat < /dev/udp/example.test/53", "reaches the network", "cat <<< /dev/udp/a/1"},
        {"cat < $a", "could open anything", "cat < '$a'"},
        {"cat < ~+/tcp/example.test/80", "could open anything", "cat < ~/a"},
        {"LD_PRELOAD=a ls", "it sets LD_PRELOAD", "LC_ALL=C ls"},
        {"env PAGER=a git log", "it sets PAGER", "env TZ=UTC git log"},
        {"for PATH in a; do ls; done", "it sets PATH", "for f in a; do ls; done"},
    };

    expect_contrasts(contrasts, CORRAL_COUNT(contrasts));
}

Test(read_only, lets_only_plain_wrappers_run_other_programs)
{
    static const struct contrast contrasts[] = {
        {"ls | xargs cat", "", "ls | cat"},
        {"sudo ls", "sudo", "nice ls"},
        {"nohup ls", "nohup", "timeout -s KILL 5 ls"},
        {"timeout 1* ls", "", "timeout 1 ls *"},
        {"command touch a", "touch", "command -v touch"},
        {"env - ls", "", "env -- ls"},
        {"env -i ls", "-i", "env ls"},
        {"/usr/bin/time -o a ls", "", "/usr/bin/time -p ls"},
        {"./sh -c ls", "./sh", "/bin/sh -c ls"},
        {"bash -lc ls", "-l", "bash -ec ls"},
        {"bash -o keyword -c ls", "keyword", "bash -o pipefail -c ls"},
        {"bash +o posix -c ls", "", "bash -c ls +o"},
        {"sh script", "", "sh -c ls script"},
        {"echo ls | sh", "", "echo ls | sh -c cat"},
    };

    expect_contrasts(contrasts, CORRAL_COUNT(contrasts));
}

Test(read_only, takes_only_the_listing_forms_of_git)
{
    static const struct contrast contrasts[] = {
        {"git -c a=b log", "git is given -c", "git -C a log"},
        {"git fetch", "fetch, which is not known only to read", "git status"},
        {"git ls-remote", "not known only to read", "git ls-files"},
        {"git remote show origin", "one operand more", "git remote get-url origin"},
        {"git 'stash list'", "not known only to read", "git stash list"},
        {"git log --help", "run another program", "git log --all"},
        {"git log --format=%GS", "runs another program", "git log --format=%gs"},
        {"git diff --ext-diff", "git diff is given --ext-diff", "git diff --no-ext-diff"},
        {"git branch a --list", "one operand more", "git branch --list a"},
        {"git branch --list -D a", "-D, which can change", "git branch --contains a"},
        {"git config edit", "is not a key", "git config core.editor"},
    };

    expect_contrasts(contrasts, CORRAL_COUNT(contrasts));
}

Test(read_only, git_counts_only_in_a_sandbox)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};

    cr_expect_null(objection_to(&arena, "ls; git status", true));
    cr_expect_null(objection_to(&arena, "ls", false));
    cr_expect_str_eq(objection_to(&arena, "ls; git status", false),
                     "git's configuration can run programs, and there is no sandbox");
}

Test(read_only, follows_a_sed_script_to_its_end)
{
    static const char *const printing[] = {
        "",         "1,+2p",    "0~2!d",    "/w/I,$ { p; q 1 }", "s/w/e/2g",     "s|a\\|w||",
        "s/[]w]//", "s/a/[/;p", "y/we/ew/", "s/[^[:alpha:]]//",  ":w\n$!{N;bw}",
    };
    static const char *const others[] = {
        "w a",        "1W a",     "e",      "p;w a",      "{w a\n}", "s/a/b/w c", "s/a/b/ge",
        "s/a/b/ w c", "s/[/]/a/", "s/a/b",  "s/a/b\\",    "s/[a/b/", "s/a\n/b/",  "sxaxbx",
        "/a/",        "/a",       "1,",     "a text",     "#\nw a",  ":a w b",    "bx;w a",
        "r a",        "s",        "\\,a,p", "/[[.a.]]/p", "/[[:a/p",
    };

    CORRAL_EACH (script, printing)
        cr_expect(corral_sed_only_prints(*script), "%s", *script);
    CORRAL_EACH (script, others)
        cr_expect_not(corral_sed_only_prints(*script), "%s", *script);
}

Test(read_only, no_option_is_listed_as_both_harmless_and_mutating)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};

    CORRAL_EACH_IN (reader, corral_readers.rows, corral_readers.count) {
        char *rest = corral_arena_strdup(&arena, reader->mutating ?: "");

        for (const char *entry; (entry = strtok_r(rest, " ", &rest));) {
            bool whole = entry[1] == '-' || reader->grammar == CORRAL_READER_WORDS;

            for (const char *at = entry + 1; at == entry + 1 || (*at && !whole); at++) {
                struct corral_shell_word word = {whole ? entry
                                                       : corral_arena_printf(&arena, "-%c", *at)};
                const char *said = corral_reader_objection(&arena, reader, &word, 1);

                cr_expect(said && strstr(said, "can change"), "%s %s", reader->name, word.text);
            }
        }
    }
}
