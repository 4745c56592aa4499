# Completion for corral in fish. The program itself says what fits.

function __corral_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l program (string replace -r '^~/' $HOME/ -- $words[1])
    set -e words[1]
    type -q $program; or return
    set -l answer ($program __complete $words "$current" 2>/dev/null)

    set -l option (string match -r -- '^--[^=]*=' "$current")
    set -l value (string replace -r -- '^--[^=]*=' '' "$current")
    switch "$answer[1]"
        case 'command *'
            set -e words[1..(string split ' ' $answer[1])[2]]
            complete -C (string join ' ' -- (string escape -- $words) "$current")
        case files
            printf '%s\n' "$option"(__fish_complete_path "$value")
        case folders
            printf '%s\n' "$option"(__fish_complete_directories "$value")
        case programs
            printf '%s\n' "$option"(complete -C "$value")
        case words
            printf '%s\n' "$option"(string replace -r -- ' +' \t $answer[2..])
    end
end

complete -c corral -f -a '(__corral_complete)'
