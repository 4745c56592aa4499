# The options, from `corral-bwrap --help`. An operand's name has no small letter.

function take(line,    words, count, i, term, meaning) {
    if (line !~ /^ +--/)
        return
    count = split(line, words, " ")
    term = bold(words[1])
    for (i = 2; words[i] !~ /[a-z]/ && i < count; i++)
        term = term " " italic(words[i])
    for (; i <= count; i++)
        meaning = join(meaning, " ", words[i])
    options = options entry(term, meaning ".")
}

function finish() { printf "%s", options }
