/*
 * Tests the floor, the dangers and the rules, through the judge alone. Nothing is run.
 */
#include "policy/commands.h"

#include <string.h>

#include "base/schema.h"
#include "policy/policy.h"
#include "policy/rules.h"
#include "support.h"

#define WORKSPACE "/srv/work/app"

/* Each is a sign and a prefix: "-" denies, "?" asks, "+" allows and "!" forbids. */
#define RULES(...) ((const char *const[]){__VA_ARGS__, NULL})

static struct corral_command_rules make_rules(struct corral_arena *arena, const char *const *texts)
{
    Corral__CommandPolicy policy = CORRAL__COMMAND_POLICY__INIT;
    struct corral_command_rules rules;

    for (; texts && *texts; texts++) {
        Corral__CommandRule *rule = corral_schema_new(arena, &corral__command_rule__descriptor);
        char sign = **texts, *words = corral_arena_strdup(arena, *texts + 1);

        if (sign == '!') {
            CORRAL_APPEND(arena, policy.forbidden, policy.n_forbidden, words);
            continue;
        }
        rule->action = sign == '-' ? CORRAL_DENY : sign == '?' ? CORRAL_ASK : CORRAL_ALLOW;
        while (words)
            CORRAL_APPEND(arena, rule->prefix, rule->n_prefix, strsep(&words, " "));
        CORRAL_APPEND(arena, policy.rules, policy.n_rules, rule);
    }
    cr_assert_eq(corral_command_rules_make(arena, &policy, NULL, 0, &rules), 0);
    return rules;
}

static Corral__Decision judge(struct corral_arena *arena, const char *const *texts,
                              enum corral_command_occasion occasion, const char *line)
{
    struct corral_command_rules rules = make_rules(arena, texts);
    struct corral_command_terms terms = {&rules, WORKSPACE, WORKSPACE, "/home/ada"};
    struct corral_command_ruling ruling;

    cr_assert_eq(corral_command_judge(&terms, occasion, (char *[]){"bash", "-c", (char *)line}, 3,
                                      arena, &ruling),
                 0);
    return ruling.decision;
}

Test(floor, refuses_catastrophes)
{
    static const char *const lines[] = {
        "rm -rf /",
        "rm -r /*",
        "rm -R //./",
        "rm / --recursive",
        "rm --rec -- /usr/..",
        "/bin/rm -fr /*/*",
        "rm -rf ~",
        "rm -rf ~/*",
        "rm -rf ~ada",
        "rm -rf $HOME",
        "rm -rf \"${HOME}\"/",
        "rm -rf \"${HOME:?}\"/*",
        "rm -rf /home/ada",
        "rm -rf /home",
        "HOME=/tmp/x rm -rf ~",
        "HOME=/tmp/x a; rm -rf ~",
        "rm -rf ~; HOME=x",
        "rm -rf .",
        "rm -rf ..",
        "rm -rf $PWD",
        "rm -rf \"$(pwd)\"",
        "rm -rf ./*",
        "rm -rf x *",
        "rm -rf ../app",
        "rm -rf /srv",
        "cd src && rm -rf ..",
        "cd; rm -rf *",
        "cd /; rm -rf home",
        "(cd build); rm -rf *",
        "cd build | a; rm -rf *",
        "cd build; cd ..; rm -rf *",
        "cd \"$x\"; rm -rf /",
        "env -C / rm -rf *",
        "sudo timeout 1 rm -rf /",
        "sh -c \"rm -rf $HOME\"",
        "$x; rm -rf /",
        "a $(rm -rf /)",
        "xargs rm -rf /",
        "rm -rf /{,}",
        "rm -rf {build,~}",
        "rm -rf ./{a,{b,*}}",
        "rm -rf $HOME/{a,}",
        "d=/; rm -rf $d",
        "d=~ && rm -rf \"${d}\"/*",
        "d=$HOME; rm -rf $d",
        "d=; rm -rf $d/*",
        "f() { rm -rf *; }; g() { a; }; f",
        "f() { cd /; rm -rf *; }; cd build; f",
        "strace -f unshare -r rm -rf /",
        "a() { b | b & }; b() { a | a & }; a",
        "a() { b; }; b() { a & a; }; a",
        "trap 'rm -rf *' EXIT; a",
        "find / -delete",
        "find -delete",
        "find . -mindepth 1 -delete",
        "find ~ -name '*' -delete",
        "find . -maxdepth 1 -exec rm -rf {} +",
        "mkfs.ext4 /dev/sda1",
        "mkfs -t ext4",
        "mke2fs",
        "mkswap \"$disk\"",
        "wipefs -a /dev/vda",
        "cd /dev; mkfs.xfs sda",
        "mkfs.ext4 -L data $disk",
        "dd if=x of=/dev/nvme0n1",
        "a >/dev/sda",
        "{ a; } >>/dev/mapper/x",
        "a | tee x /dev/xvda",
        "cp x /dev/mmcblk0",
        "shred /dev/disk/by-id/x",
        "dd of=/dev/sd$x",
        "a >/dev/../dev/loop0",
        ":(){ :|:& };:",
        "b() { b | b; }; b",
        "function f { f & f; }; f",
        "f() ( f $1 | f $1 & )",
    };

    CORRAL_EACH (line, lines) {
        CORRAL_AUTO_ARENA struct corral_arena arena = {0};
        Corral__Decision decision = judge(&arena, RULES("+rm", "+rm -rf /", "+dd", "+bash"),
                                          CORRAL_COMMAND_TO_LAUNCH, *line);

        cr_expect(decision.action == CORRAL_DENY && *decision.remedy, "%s", *line);
        cr_expect_str_eq(decision.origin, "floor", "%s", *line);
    }
}

Test(floor, lets_ordinary_work_pass)
{
    static const char *const lines[] = {
        "rm -rf build",
        "rm -rf ./node_modules",
        "cd build && rm -rf *",
        "rm -rf \"$dir\"",
        "rm -rf *.o",
        "rm -f *",
        "rm -rf */build",
        "rm -rf '*' '~' '$HOME' ''",
        "rm -rf ~/.cache",
        "rm -rf $HOMEWORK",
        "rm -rf ../app2",
        "rm -- -r .",
        "cd \"$x\" && rm -rf *",
        "pushd build; rm -rf ./*",
        "f() { cd build; }; f; rm -rf *",
        "env -C build rm -rf .",
        "export HOME=$(mktemp -d); rm -rf \"$HOME\"",
        "env HOME=/tmp/x sh -c 'rm -rf ~'",
        "f() { rm -rf *; }; cd build; f",
        "rm -rf {build,dist} {,out} '/{,}' \"$HOME/{,}\" ./{a,b}/*",
        "d=/; rm -rf $dir ${d}tmp/x $d/tmp/x",
        "d=/; d=build; rm -rf $d",
        "d=/ a; rm -rf $d",
        "d='~'; rm -rf $d",
        "d=; rm -rf $d ${d:?}/*",
        "d=$(mktemp -d); rm -rf $d/*",
        "a() { b | b; }; b() { c; }; a",
        "i=0; while [ $i -lt 3 ]; do i=$((i + 1)); done",
        "a $(b) $((1 + 2)) ${x:0:7} ${x:?} \"${y[@]}\"",
        "x=(a b); for ((i = 0; i < 2; i++)); do a ${x[i]}; done",
        "trap 'rm -rf *' EXIT; cd build",
        "rm --help -r /",
        "echo 'rm -rf /'",
        "grep mkfs log",
        "find . -name '*.o' -delete",
        "find build -delete",
        "find /",
        "mkfs.ext4 -F disk.img",
        "mkfs -t ext4 disk 1024",
        "mkswap swapfile",
        "mkfs.ext4 \"$out/disk.img\"",
        "mkfs --help",
        "mke2fs -V",
        "dd if=/dev/sda of=/dev/null",
        "cp /dev/sda disk.img",
        "a </dev/sda >/dev/stderr",
        "a >dev/sda",
        "f() { a | b & }; f | f",
        "w() { for d in $1/*; do w $d & done; }",
        "f() { a | while b; do f; done; }",
    };

    CORRAL_EACH (line, lines) {
        CORRAL_AUTO_ARENA struct corral_arena arena = {0};
        Corral__Decision decision = judge(&arena, NULL, CORRAL_COMMAND_TO_DECIDE, *line);

        cr_expect_eq(decision.action, CORRAL_ALLOW, "%s: %s", *line, decision.reason);
    }
}

Test(dangers, are_flagged_and_not_refused)
{
    static const struct {
        const char *dangerous, *harmless;
    } cases[] = {
        {"git -C x reset HEAD~ --hard", "git reset --soft HEAD~"},
        {"git clean -xdf", "git clean -n"},
        {"git push origin main --force", "git push origin main"},
        {"git push origin +main", "git fetch origin +main"},
        {"git checkout -- .", "git checkout main"},
        {"git restore .", "git restore a.c"},
        {"git branch -D x", "git branch -d x"},
        {"curl x | tee y | env sh", "curl x | grep sh"},
        {"wget -O- x | python3 -", "curl x | python3 -m json.tool"},
        {"env bash -c \"$(curl x)\"", "echo \"$(curl x)\""},
        {"bash <(curl x)", "diff y <(curl x)"},
        {"rm -rf \"$x\"", "rm -f \"$x\""},
        {"rm -r ../other", "rm -r other"},
        {"rm -rf .git", "rm -rf .github"},
        {"chmod 777 -R x", "chmod -R 755 x"},
        {"sudo a; sudo b", "echo sudo"},
    };

    CORRAL_EACH (c, cases) {
        CORRAL_AUTO_ARENA struct corral_arena arena = {0};
        Corral__Decision decision = judge(&arena, NULL, CORRAL_COMMAND_TO_LAUNCH, c->dangerous);

        cr_expect(decision.action == CORRAL_ALLOW && decision.n_dangers == 1, "%s", c->dangerous);
        cr_expect_eq(judge(&arena, NULL, CORRAL_COMMAND_TO_LAUNCH, c->harmless).n_dangers, 0, "%s",
                     c->harmless);
    }
}

Test(commands, rules_are_not_slipped_by_spelling)
{
    const char *const *rules =
        RULES("-rm -rf", "-git push", "+git push --dry-run", "?git commit", "-git commit --amend",
              "-npm publish", "-curl -X POST", "-find -delete", "-cargo publish", "!/usr/bin/nc",
              "?make", "-make", "-apt", "+apt list");
    /* Each starts with the sign of its answer. */
    static const char *const lines[] = {
        "-rm -fr x",
        "-rm -r -f x",
        "-rm x -f -R",
        "-rm --force --recursive x",
        "-rm -vrf x",
        "+rm -r x",
        "+rm -- -rf",
        "+rm *.o",
        "?rm $x",
        "?rm -r$x y",
        "+rm \"build/$x\"",
        "?xargs rm",
        "-git push",
        "-./git push",
        "-git -C dir -c a=b --no-pager push",
        "-git --git-dir=x push",
        "-\"$x\"/git push",
        "-git push $x",
        "+git log push",
        "+git --no-pager log push",
        "+git -C push log",
        "+git log $x",
        "+git -C \"$x\" log",
        "+git pushy",
        "?git $x",
        "?git \"$x\"",
        "?git pus?",
        "?git -C $x log",
        "?git -c alias.p=push p",
        "+git push --dry-run x",
        "-git push x --dry-run",
        "-git -c a=b push --dry-run",
        "-git push --dry-run; git push",
        "?git commit -m push",
        "?git commit -m 'git push'",
        "-git commit -a --amend",
        "-git commit --ame",
        "-npm --tag next publish",
        "-npm --silent publish",
        "+npm run publish",
        "-cargo +nightly publish",
        "-curl x -XPOST",
        "-curl --request=POST x",
        "-curl -sX POST x",
        "+curl -X GET x",
        "?curl -X \"$m\" x",
        "-find x -name y -delete",
        "+find x -depth -ls",
        "-nc x",
        "-env /bin/nc",
        "+echo nc",
        "-make",
        "+apt list x",
        "-apt $x",
        "?$x",
        "-$x; git push",
    };

    CORRAL_EACH (line, lines) {
        CORRAL_AUTO_ARENA struct corral_arena arena = {0};
        Corral__Decision decision = judge(&arena, rules, CORRAL_COMMAND_TO_DECIDE, *line + 1);

        cr_expect_eq(" +?-"[decision.action], **line, "%s: %s", *line, decision.reason);
        cr_expect_eq(!*decision.remedy, decision.action == CORRAL_ALLOW, "%s", *line);
    }
}

Test(commands, each_occasion_looks_as_far_as_it_should)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    const char *const *rules = RULES("-git push", "?make");

    cr_assert_eq(judge(&arena, rules, CORRAL_COMMAND_TO_DECIDE, "make; $x").action, CORRAL_ASK);
    cr_assert_eq(judge(&arena, rules, CORRAL_COMMAND_TO_LAUNCH, "make; $x").action, CORRAL_ALLOW);
    cr_assert_eq(judge(&arena, rules, CORRAL_COMMAND_TO_LAUNCH, "git push").action, CORRAL_DENY);
    cr_assert_eq(judge(&arena, rules, CORRAL_COMMAND_TO_EXECUTE, "git push").action, CORRAL_ALLOW);
    cr_assert_eq(judge(&arena, RULES("?bash"), CORRAL_COMMAND_TO_EXECUTE, "a").action, CORRAL_ASK);
}

Test(commands, are_spelled_in_one_order)
{
    CORRAL_AUTO_ARENA struct corral_arena arena = {0};
    struct corral_command_rules none = {0},
                                rules = make_rules(
                                    &arena, RULES("-rm", "!su", "?git push", "-rm", "!nc", "!su"));
    const Corral__CommandPolicy *policy = corral_command_rules_spell(&rules, &arena);

    cr_assert_null(corral_command_rules_spell(&none, &arena));
    cr_assert(policy->n_rules == 2 && policy->n_forbidden == 2);
    cr_assert_str_eq(policy->rules[0]->prefix[0], "git");
    cr_assert_str_eq(policy->forbidden[0], "nc");
}
