#compdef corral-bwrap
# Completion for corral-bwrap in zsh. The options come from its help.

local -a lines
local -i dashes=${words[(i)--]}

if ((dashes < CURRENT)); then
    shift $dashes words
    ((CURRENT -= dashes))
    _normal
elif [[ $PREFIX == -* ]]; then
    lines=(${(M)${(f)"$(${${(Q)words[1]}/#\~\//$HOME/} --help 2>/dev/null)"}:# ##--*})
    lines=(${${lines## #}/ ##/:})
    _describe option lines
else
    _files
fi
