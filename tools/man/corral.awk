# The commands and options, from `corral help --all`. Options that come as a family are given once.

function option(line,    gap, words, count, i, term) {
    line = trim(line)
    gap = index(line, "  ")
    count = split(substr(line, 1, gap - 1), words, " ")
    for (i = 1; i <= count; i++)
        term = join(term, " ", words[i] ~ /^-/ ? bold(words[i]) : italic(words[i]))
    return entry(term, trim(substr(line, gap)))
}

function take(line) {
    if (sub(/^Usage: /, "", line)) {
        commands = commands "## " line "\n\n"
        part = ""
    } else if (line ~ /^[A-Z][a-z ]*:$/) {
        part = toupper(substr(line, 1, length(line) - 1))
        is_new = !(part in seen)
        seen[part] = 1
        if (part ~ / /) {
            commands = commands "It takes the " bold(part) ".\n\n"
            families = families (is_new ? "# " part "\n\n" : "")
        }
    } else if (line == "" || line ~ /^  -h, --help/) {
        return
    } else if (part == "") {
        commands = commands plain(line) "\n\n"
    } else if (part == "EXAMPLE") {
        commands = commands "Example:\n\n" literal(trim(line))
    } else if (part == "OPTIONS") {
        commands = commands option(line)
    } else if (is_new) {
        families = families option(line)
    }
}

function finish() { printf "%s# COMMANDS\n\n%s", families, commands }
