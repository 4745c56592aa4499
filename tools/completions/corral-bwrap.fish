# Completion for corral-bwrap in fish. The options come from its help.

function __corral_bwrap_options
    set -l words (commandline -opc)
    set -l program (string replace -r '^~/' $HOME/ -- $words[1])

    if type -q $program; and not contains -- -- $words; and string match -q -- '-*' (commandline -ct)
        $program --help | string replace -rf -- '^ +(--\S+) +' '$1'\t
    end
end

complete -c corral-bwrap -a '(__corral_bwrap_options)'
