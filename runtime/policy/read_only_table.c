/*
 * The programs as Linux distributions ship them: GNU's, util-linux's, and the builtins of bash and
 * dash.
 */
#include "policy/read_only_table.h"

#include "base/macro.h"

const char corral_reader_folders[] = "/bin /usr/bin /usr/local/bin";

/* Those in lower case are for loops. */
const char corral_reader_variables[] =
    "LANG LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_NUMERIC LC_TIME NO_COLOR TZ d dir f file i";

#define AT_MOST(count) .limited = true, .max_operands = (count)

#define ABOUT " --help --version"
#define ENDS "-# -qvz -c= -n= --bytes= --lines= --quiet --verbose" ABOUT
#define CHECKSUM "-bctwz --check --ignore-missing --quiet --status --strict --tag" ABOUT
#define TEST .mutating = "-v", .grammar = CORRAL_READER_FREE /* bash evaluates its subscript. */

#define MATCHING                                                                                  \
    "-FHPcilnoqvw -A= -B= -C= -e= -f= -m= --after-context= --before-context= --context= --count " \
    "--files-with-matches --files-without-match --fixed-strings --ignore-case --invert-match "    \
    "--line-number --max-count= --null --only-matching --quiet --text --word-regexp "

/* --help is left out, since git runs man for it. */
#define GIT(more) .grammar = CORRAL_READER_GIT, .mutating = "--help " more
#define GIT_DIFF                                                                            \
    "-Rabpsuwz -B? -C? -G= -M? -S= -U? --abbrev? --binary --color? --color-words? "         \
    "--compact-summary --diff-filter= --dirstat? --find-renames? --full-index "             \
    "--function-context --histogram --ignore-all-space --ignore-blank-lines "               \
    "--ignore-space-change --minimal --name-only --name-status --no-color --no-ext-diff "   \
    "--no-patch --no-prefix --no-renames --no-textconv --numstat --patch --patience --raw " \
    "--relative? --shortstat --stat? --summary --unified? --word-diff? "
#define GIT_WALK                                                                                \
    "-# -EFi -n= --abbrev-commit --after= --all --author= --before= --branches? --committer= "  \
    "--date= --date-order --first-parent --format? --grep= --left-right --max-count= --merges " \
    "--no-merges --oneline --parents --pretty? --remotes? --reverse --since= --skip= --tags? "  \
    "--topo-order --until= "
#define GIT_LOG GIT_DIFF GIT_WALK "-L= --decorate? --no-decorate "
#define GIT_DIFFS GIT("--ext-diff --output --show-signature --textconv")
#define GIT_REFS "--contains= --format= --merged= --no-contains= --no-merged= --points-at= --sort= "

static const struct corral_reader readers[] = {
    /* The shell's own. */
    {":", .grammar = CORRAL_READER_FREE},
    {"[", TEST},
    {"cd", "-LP"},
    {"command", "-Vv", AT_MOST(0), .listing = "-Vv", .ordered = true},
    {"echo", .grammar = CORRAL_READER_FREE},
    {"exit"},
    {"false", .grammar = CORRAL_READER_FREE},
    {"printf", .mutating = "-v", .lead = CORRAL_READER_PRINTF_FORMAT, .ordered = true},
    {"pwd", "-LP"},
    {"test", TEST},
    {"true", .grammar = CORRAL_READER_FREE},
    {"type", "-Papt"},

    /* Names, and what is known about files. */
    {"basename", "-az -s= --multiple --suffix=" ABOUT},
    {"df", "-HPTahiklm -B= -t= -x= --human-readable --inodes --output? --total" ABOUT},
    {"dirname", "-z" ABOUT},
    {"du", "-0HLPSabchkmsx -B= -d= -t= --all --apparent-size --bytes --exclude= --human-readable "
           "--inodes --max-depth= --summarize --total" ABOUT},
    {"file", "-0LNbhik --brief --dereference --mime --mime-encoding --mime-type" ABOUT,
     "-CZpz --compile --preserve-date --uncompress"},
    {"find",
     "-H -L -P -a -amin= -and -atime= -cmin= -ctime= -daystart -depth -empty -executable -false "
     "-gid= -group= -iname= -inum= -ipath= -iregex= -links= -lname= -ls -maxdepth= -mindepth= "
     "-mmin= -mount -mtime= -name= -newer= -newermt= -not -o -or -path= -perm= -print -print0 "
     "-printf= -prune -quit -readable -regex= -regextype= -samefile= -size= -true -type= -uid= "
     "-user= -wholename= -writable -xdev -xtype=" ABOUT,
     "-delete -exec -execdir -fls -fprint -fprint0 -fprintf -ok -okdir", CORRAL_READER_WORDS},
    {"ls", "-1ABCFGHLNQRSUXabcdfghiklmnopqrstuvx -I= -w= --all --almost-all --classify? --color? "
           "--directory --full-time --group-directories-first --human-readable --ignore= "
           "--recursive --reverse --sort= --time= --time-style=" ABOUT},
    {"readlink", "-efmnqsvz --canonicalize" ABOUT},
    {"realpath", "-LPemqsz --relative-base= --relative-to=" ABOUT},
    {"stat", "-Lft -c= --dereference --file-system --format= --printf= --terse" ABOUT},
    {"tree",
     "-C -D -F -I= -J -L= -P= -a -d -f -h -i -n -p -r -s -t --charset= --dirsfirst --du "
     "--filelimit= --gitignore --noreport --prune" ABOUT,
     "-R -o", CORRAL_READER_WORDS},
    {"which", "-a"},

    /* What is in files. */
    {"b2sum", CHECKSUM},
    {"base64", "-di -w= --decode --wrap=" ABOUT},
    {"cat", "-AETbenstuv --number --number-nonblank --show-all --squeeze-blank" ABOUT},
    {"cksum", ABOUT},
    {"cmp", "-bls -i= -n= --quiet --silent" ABOUT},
    {"column", "-tx -c= -o= -s= --separator= --table" ABOUT},
    {"comm", "-123z" ABOUT},
    {"cut", "-sz -b= -c= -d= -f= --characters= --complement --delimiter= --fields= "
            "--output-delimiter=" ABOUT},
    {"diff",
     "-BNZabcipqrstuwy -C= -I= -U= -W= -x= --brief --color? --exclude= --ignore-all-space "
     "--label= --new-file --recursive --side-by-side --strip-trailing-cr "
     "--suppress-common-lines --unified?" ABOUT,
     "-l --paginate"},
    {"fold", "-bs -w= --spaces --width=" ABOUT},
    {"grep", MATCHING "-# -EGILRTUZabhrsxz --binary-files= --color? --exclude= --exclude-dir= "
                      "--extended-regexp --include= --line-buffered --line-regexp --no-filename "
                      "--no-messages --perl-regexp --recursive --regexp= --with-filename" ABOUT},
    {"head", ENDS},
    {"hexdump", "-Cbcdovx -e= -n= -s=" ABOUT},
    {"join", "-iz -1= -2= -a= -e= -j= -o= -t= -v= --header" ABOUT},
    {"jq", "-CMRSacejnrs -f --arg= --argjson= --compact-output --exit-status --indent= "
           "--null-input --raw-input --raw-output --slurp --sort-keys --tab" ABOUT},
    {"md5sum", CHECKSUM},
    {"nl", "-b= -i= -n= -s= -v= -w= --body-numbering=" ABOUT},
    {"od", "-abcdovx -A= -N= -j= -t= -w?" ABOUT},
    {"paste", "-sz -d= --delimiters= --serial" ABOUT},
    {"rev", ABOUT},
    {"rg",
     MATCHING "-0ILNSUabpsux -M= -T= -g= -j= -r= -t= --case-sensitive --color= --column "
              "--count-matches --files --follow --glob= --heading --hidden --iglob= --json "
              "--line-regexp --max-columns= --max-depth= --max-filesize= --multiline "
              "--multiline-dotall --no-config --no-filename --no-heading --no-ignore "
              "--no-ignore-vcs --no-line-number --no-messages --pcre2 --regexp= --replace= "
              "--smart-case --sort= --stats --trim --type= --type-list --type-not= --vimgrep "
              "--with-filename" ABOUT,
     "-z --hostname-bin --pre --search-zip"},
    {"sed", "-Enrsuz -e= --expression= --null-data --quiet --regexp-extended --silent" ABOUT,
     "-fi --file --in-place", .lead = CORRAL_READER_SED_SCRIPT},
    {"sha1sum", CHECKSUM},
    {"sha224sum", CHECKSUM},
    {"sha256sum", CHECKSUM},
    {"sha384sum", CHECKSUM},
    {"sha512sum", CHECKSUM},
    {"sort",
     "-CMRVbcdfghimnrsuz -k= -t= --field-separator= --human-numeric-sort --ignore-case --key= "
     "--numeric-sort --reverse --stable --unique --version-sort" ABOUT,
     "-To --compress-program --output --temporary-directory"},
    {"strings", "-# -af -e= -n= -t= --all --bytes=" ABOUT},
    {"tac", "-br -s=" ABOUT},
    {"tail", "-Ff --follow? " ENDS},
    {"tr", "-Ccdst --complement --delete --squeeze-repeats" ABOUT, .ordered = true},
    {"uniq", "-Dcdiuz -f= -s= -w= --count --ignore-case --repeated --unique" ABOUT, AT_MOST(1),
     .ordered = true},
    {"wc", "-Lclmw --bytes --chars --lines --max-line-length --words" ABOUT},
    {"xxd", "-a -b -c= -e -g= -i -l= -p -ps -r -s= -u", .grammar = CORRAL_READER_WORDS, AT_MOST(1),
     .ordered = true},

    /* The machine. */
    {"date", "-Ru -I? -d= -r= --date= --iso-8601? --reference= --rfc-3339= --utc" ABOUT, "-s --set",
     .lead = CORRAL_READER_DATE_FORMAT, AT_MOST(1)},
    {"env", "-0 --null" ABOUT, "-S --split-string", AT_MOST(0)},
    {"hostname", "-s --short", "-Fb --boot --file", AT_MOST(0)}, /* -f and -i may ask the DNS. */
    {"id", "-Ggnru" ABOUT},
    {"nproc", "--all" ABOUT},
    {"printenv", "-0" ABOUT},
    {"ps", "-AFHLTaeflwx -C= -o= -p= -u= --forest --no-headers --pid= --ppid= --sort=" ABOUT},
    {"seq", "-# -w -f= -s=" ABOUT, .ordered = true},
    {"sleep", ABOUT},
    {"uname", "-aimnoprsv --all" ABOUT},
    {"whoami", ABOUT},

    {"git", "-P -C= --literal-pathspecs --no-optional-locks --no-pager --version",
     GIT("-cp --config-env --exec-path --paginate"), .lead = CORRAL_READER_SUBCOMMAND},
    {"git blame", "-eflnpstw -C? -L= -M? --date= --line-porcelain --porcelain", GIT_DIFFS},
    {"git branch", GIT_REFS "-arv --all --color? --list --no-color --remotes --show-current",
     GIT("-CDMcdfmu --copy --delete --edit-description --move --set-upstream-to --unset-upstream"),
     AT_MOST(0), .listing = "--list"},
    {"git cat-file", "-epst --batch? --batch-check?", GIT("--filters --textconv")},
    {"git check-ignore", "-qv --no-index --verbose", GIT("")},
    {"git config",
     "-lz --get --get-all --get-regexp --global --list --local --name-only --show-origin "
     "--show-scope",
     GIT("-e --add --edit --remove-section --rename-section --replace-all --unset --unset-all"),
     .lead = CORRAL_READER_GIT_KEY, AT_MOST(1), .listing = "--get --get-all --get-regexp",
     .ordered = true},
    {"git count-objects", "-Hv", GIT("")},
    {"git describe", "--abbrev? --all --always --contains --exact-match --long --match= --tags",
     GIT("")},
    {"git diff", GIT_DIFF "--cached --check --exit-code --merge-base --no-index --quiet --staged",
     GIT_DIFFS},
    {"git diff-tree", GIT_DIFF "-r --no-commit-id --root", GIT_DIFFS},
    {"git for-each-ref", GIT_REFS "--count=", GIT("")},
    {"git grep",
     MATCHING "-# -EGILWahpz --and --break --cached --color? --extended-regexp --full-name "
              "--heading --name-only --no-color --not --or --untracked",
     GIT("-O --open-files-in-pager --textconv")},
    {"git log", GIT_LOG "--follow --graph", GIT_DIFFS},
    {"git ls-files",
     "-cdimostuvz -x= --cached --deleted --directory --eol --error-unmatch --exclude= "
     "--exclude-standard --full-name --ignored --modified --others --stage --unmerged",
     GIT("")},
    {"git ls-tree", "-dlrtz --abbrev? --full-name --full-tree --long --name-only", GIT("")},
    {"git merge-base", "-a --all --fork-point --is-ancestor", GIT("")},
    {"git reflog", "-# -n= --all --date= --format? --oneline", GIT_DIFFS, AT_MOST(0)},
    {"git reflog show", "-# -n= --all --date= --format? --oneline", GIT_DIFFS},
    {"git remote", "-v --verbose", GIT(""), AT_MOST(0)},
    {"git remote get-url", "--all --push", GIT("")},
    {"git rev-list", GIT_WALK "--count --objects", GIT_DIFFS},
    {"git rev-parse",
     "-q --abbrev-ref? --absolute-git-dir --git-common-dir --git-dir --is-bare-repository "
     "--is-inside-work-tree --is-shallow-repository --quiet --short? --show-cdup --show-prefix "
     "--show-toplevel --symbolic-full-name --verify",
     GIT("")},
    {"git shortlog", "-ens --all --email --no-merges --numbered --since= --summary", GIT_DIFFS},
    {"git show", GIT_LOG, GIT_DIFFS},
    {"git show-ref", "-dq --head --heads --quiet --tags --verify", GIT("")},
    {"git stash list", "-# --date= --format? --oneline --stat?", GIT_DIFFS},
    {"git stash show", "-p --name-only --name-status --patch --stat?", GIT_DIFFS},
    {"git status",
     "-bsvz -u? --branch --ignored? --long --no-renames --porcelain? --short --show-stash "
     "--untracked-files? --verbose",
     GIT("")},
    {"git tag", GIT_REFS "-l -n? --list",
     GIT("-Fadefmsuv --annotate --delete --force --sign --verify"), AT_MOST(0),
     .listing = "-l --list"},
    {"git version", NULL, GIT("")},
    {"git worktree list", "-v --porcelain", GIT("")},
};

const struct corral_readers corral_readers = {readers, CORRAL_COUNT(readers)};

/* A login shell runs the profile, and an interactive one the rc file. */
#define SHELL "-cefux", "-il --login", .lead = CORRAL_READER_SHELL_SCRIPT
#define WRAPS .lead = CORRAL_READER_LITERAL

/* env may not take PATH away, since bash then looks for programs in the current folder. */
static const struct corral_reader wrappers[] = {
    {"bash", "-o=pipefail --noprofile --norc " SHELL, .ordered = true},
    {"command", "-p", WRAPS, .ordered = true},
    {"dash", SHELL, .ordered = true},
    {"env", NULL, "-S --split-string", WRAPS, .ordered = true},
    {"nice", "-# -n= --adjustment=", WRAPS, .ordered = true},
    {"sh", SHELL, .ordered = true},
    {"time", "-p", "-ao --append --output", WRAPS, .ordered = true},
    {"timeout", "-v -k= -s= --foreground --kill-after= --preserve-status --signal=", WRAPS,
     .ordered = true},
};

const struct corral_readers corral_reader_wrappers = {wrappers, CORRAL_COUNT(wrappers)};
