# Completion for corral-bwrap in bash. The options come from its help.

_corral_bwrap() {
    local option

    COMPREPLY=()
    [[ $2 == -* && " ${COMP_WORDS[*]:0:COMP_CWORD} " != *" -- "* ]] || return 0
    while read -r option _; do
        [[ $option != "$2"* ]] || COMPREPLY+=("$option")
    done < <("${1/#\~\//$HOME/}" --help 2>/dev/null)
}

complete -o default -F _corral_bwrap corral-bwrap
