# Copies a page for scdoc, with its reference in place of the line "; reference". A second script
# supplies take(), which is given each line of the file `source`, and finish().

# The text with a backslash before each of the characters.
function escape(text, characters,    out, i, c) {
    for (i = 1; i <= length(text); i++) {
        c = substr(text, i, 1)
        out = out (index(characters, c) ? "\\" : "") c
    }
    return out
}

function plain(text) {
    text = escape(text, "\\*_`+")
    return text ~ /^[-.#;:|[\]]/ ? "\\" text : text
}

function bold(text) { return "*" escape(text, "\\*_") "*" }
function italic(text) { return "_" escape(text, "\\*_") "_" }
function literal(lines) { return "```\n" escape(lines, "\\`") "\n```\n\n" }

function trim(text) {
    sub(/^ +/, "", text)
    sub(/ +$/, "", text)
    return text
}

function join(first, separator, second) { return first == "" ? second : first separator second }

# A term, already marked up, with its meaning below it.
function entry(term, meaning) { return term "\n" (meaning == "" ? "" : "\t" plain(meaning) "\n") "\n" }

NR == 1 {
    print $0 " \"Corral " version "\""
    next
}

$0 == "; reference" {
    while ((status = (getline line <source)) > 0)
        take(line)
    if (status < 0) {
        print "cannot read " source >"/dev/stderr"
        exit 1
    }
    finish()
    next
}

{ print }
