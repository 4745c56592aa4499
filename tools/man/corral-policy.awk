# Every key and word of a policy, from the fields and comments of policy.proto.

function take(line,    words, n) {
    line = trim(line)
    if (sub(/^\/\/ ?/, "", line)) {
        comment = join(comment, " ", line)
        return
    }

    split(line, words, " ")
    if (words[1] == "message" || words[1] == "enum") {
        type = words[2]
        kind[type] = words[1]
        about[type] = comment
    } else if (type != "" && line ~ / = [0-9]+;/) {
        n = ++size[type]
        is_list[type, n] = sub(/^repeated /, "", line)
        split(line, words, " ")
        name[type, n] = words[kind[type] == "enum" ? 1 : 2]
        holds[type, n] = words[1]
        note[type, n] = comment
    }
    comment = ""
}

# The first value is PREFIX_UNSPECIFIED, and the others are written without that prefix.
function word(type, n) {
    return tolower(substr(name[type, n], length(name[type, 1]) - length("UNSPECIFIED") + 1))
}

function shape(type) {
    if (kind[type] == "enum") {
        if (!(type in is_used))
            enums[is_used[type] = ++n_enums] = type
        return italic(type)
    }
    if (kind[type] == "message")
        return "object"
    return type == "bool" ? "boolean" : type == "string" ? "string" : "number"
}

function print_keys(type, path,    n, inner, key) {
    for (n = 1; n <= size[type]; n++) {
        inner = holds[type, n]
        key = path name[type, n]
        printf "%s", entry(bold(key) ": " (is_list[type, n] ? "list of " : "") shape(inner),
            trim(note[type, n] " " (kind[inner] == "message" ? about[inner] : "")))
        if (kind[inner] == "message")
            print_keys(inner, key (is_list[type, n] ? "[]." : "."))
    }
}

# A comment is about its value, and about those after it that have none.
function print_words(type,    n, terms, meaning) {
    printf "## %s\n\n%s", type, about[type] == "" ? "" : plain(about[type]) "\n\n"
    for (n = 2; n <= size[type]; n++) {
        if (terms == "")
            meaning = note[type, n]
        terms = join(terms, ", ", bold(word(type, n)))
        if (n == size[type] || note[type, n + 1] != "") {
            printf "%s", entry(terms, meaning)
            terms = ""
        }
    }
}

function finish(    n) {
    print "# KEYS\n"
    print_keys("Policy", "")
    print "# WORDS\n"
    for (n = 1; n <= n_enums; n++)
        print_words(enums[n])
}
