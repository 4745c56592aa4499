# The declarations of corral.h, each group with the comment that stands above it.

function flush() {
    if (calls == "" && comment != "")
        printf "%s\n\n", plain(comment)
    if (types != "")
        printf "%s", literal(types)
    if (calls != "")
        printf "%s", entry(calls, comment)
    types = calls = comment = ""
}

# The first comment gives the rules for all calls. One between dashes is a heading.
function take_comment(text,    stop) {
    if (sub(/^libcorral: [^\n]*\n */, "", text)) {
        gsub(/\n */, "\n\n", text)
        printf "%s\n\n# CALLS AND TYPES\n\n", plain(text)
    } else if (sub(/^---- /, "", text) && sub(/ ----$/, "", text)) {
        stop = index(text, ". ")
        printf "## %s\n\n", stop ? substr(text, 1, stop - 1) : text
        comment = stop ? substr(text, stop + 2) : ""
    } else {
        comment = text
    }
}

function take_call(text) {
    match(text, /corral_[a-z0-9_]+\(/)
    calls = join(calls, "++\n", plain(substr(text, 1, RSTART - 1)) \
        bold(substr(text, RSTART, RLENGTH - 1)) plain(substr(text, RSTART + RLENGTH - 1)))
}

function take(line,    ends) {
    if (in_comment || line ~ /^\/\*/) {
        if (!in_comment)
            flush()
        ends = sub(/ *\*\/$/, "", line)
        sub(/^[ \/]\* ?/, "", line)
        if (line == "" && pending != "" && !ends)
            line = "\n"
        pending = trim(pending " " line)
        if (!(in_comment = !ends)) {
            take_comment(pending)
            pending = ""
        }
    } else if (!in_type && line ~ /^(#|[}]|extern)/) {
        return
    } else if (in_type || line ~ /^(enum|struct)(.*[{]| [a-z_]+;)/) {
        if (calls != "")
            flush()
        types = join(types, "\n", line)
        in_type = line !~ /^[^ ].*;$/
    } else if (line == "") {
        flush()
    } else {
        pending = join(pending, " ", trim(line))
        if (line ~ /;$/) {
            take_call(pending)
            pending = ""
        }
    }
}

function finish() { flush() }
