#compdef corral
# Completion for corral in zsh. The program itself says what fits.

local -a answer candidates
local line

answer=(${(f)"$(${${(Q)words[1]}/#\~\//$HOME/} __complete \
    "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)"})

if [[ $answer[1] == command\ * ]]; then
    local -i skipped=$((${answer[1]#* } + 1))
    shift $skipped words
    ((CURRENT -= skipped))
    _normal
    return
fi

[[ $PREFIX == --*=* ]] && compset -P 1 '*='
case $answer[1] in
files) _files ;;
folders) _files -/ ;;
programs) _command_names -e ;;
words)
    for line in $answer[2,-1]; do
        candidates+=("${line/ ##/:}")
    done
    _describe corral candidates
    ;;
*) return 1 ;;
esac
