# Completion for corral in bash. The program itself says what fits.

_corral() {
    local line=${COMP_LINE:0:COMP_POINT} words=() starts=() i piece kind skipped word

    # Bash has split the words at each = and : too, so join what no space parts.
    for ((i = 0; i <= COMP_CWORD; i++)); do
        if ((i == 0)) || [[ $line == [[:space:]]* ]]; then
            words+=('')
            starts+=("$i")
        fi
        line=${line#"${line%%[![:space:]]*}"}
        piece=${line:0:${#COMP_WORDS[i]}}
        words[-1]+=$piece
        line=${line:${#piece}}
    done

    COMPREPLY=()
    {
        read -r kind skipped
        while read -r word _; do
            [[ $word != "$2"* ]] || COMPREPLY+=("$word")
        done
    } < <("${1/#\~\//$HOME/}" __complete "${words[@]:1}" 2>/dev/null)

    if [[ $kind == command ]] && declare -F _command_offset >/dev/null; then
        _command_offset "${starts[skipped + 1]}"
    elif [[ $kind == programs || ($kind == command && $((skipped + 2)) == "${#words[@]}") ]]; then
        compopt -o filenames
        mapfile -t COMPREPLY < <(compgen -c -- "$2")
    elif [[ $kind == folders ]]; then
        compopt -o dirnames
    elif [[ $kind == files || $kind == command ]]; then
        compopt -o default
    fi
}

complete -F _corral corral
