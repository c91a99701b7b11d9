# Runs on the remote machine, in any POSIX shell. $d is the session's private folder.
# Each process leaves its id in $d, so that it can be ended even when the link is gone.

end_step() {  # FOLDER FILE SIGNAL
    [ -s "$1/$2" ] && kill -s "$3" "$(cat "$1/$2")"
    for _ in 1 2 3 4 5 6; do [ -s "$1/debugger" ] && kill -0 "$(cat "$1/debugger")" && sleep 1; done
}

end_debugger() {  # FOLDER. One that is attached lets go once its input ends. On TERM, any other kills its program.
    [ -p "$1/attached.in" ] && end_step "$1" attached.feeder TERM
    end_step "$1" debugger TERM
    end_step "$1" debugger KILL
}

end_all() {  # FOLDER
    (for folder in "$1" "$1"/process-*; do end_debugger "$folder" & done; wait)
    for file in "$1"/*.pid; do [ -s "$file" ] && kill "$(cat "$file")"; done
    rm -rf "$1"
} >/dev/null 2>&1

tracked() {  # NAME COMMAND... The id is removed as the process ends, so it never names another.
    file=$d/$1
    shift
    trap : HUP PIPE
    sh -c 'echo $$ >"$0"; exec "$@"' "$file" "$@"
    status=$?
    rm -f "$file"
    exit $status
}

debugger() {  # FOLDER COMMAND...
    d=$1
    shift
    mkdir -p "$d"
    end_debugger "$d" 2>/dev/null
    tracked debugger "$@"
}

keeper() {  # SECONDS. Answers each heartbeat, and ends everything when they stop.
    trap '' HUP PIPE
    (
        silent=0
        while [ -d "$d" ] && [ $silent -lt "$1" ] && sleep 1; do
            if [ -e "$d/beat" ]; then rm -f "$d/beat"; silent=0; else silent=$((silent + 1)); fi
        done
        [ -d "$d" ] && end_all "$d" && kill $$
    ) </dev/null >/dev/null 2>&1 &
    while echo && read -r _; do : >"$d/beat"; done
    end_all "$d"
    exit
}

hold_terminal() {  # MARK. Keeps a terminal open without reading from it.
    stty sane 2>/dev/null
    echo "$1 $(tty)"
    tracked "terminal$$.pid" sleep 2147483647
}

hold_pipes() {  # MARK. Where no terminal is to be had.
    rm -f "$d/in" "$d/out"
    mkfifo "$d/in" "$d/out" || exit
    exec 3<>"$d/in" 4<>"$d/out"
    cat <&4 3<&- &
    echo $! >"$d/output$$.pid"
    echo "$1 pipes"
    cat >&3
    kill $!
    rm -f "$d/output$$.pid"
    exit
}

describe() {  # PATH... A line for each: kind, size, time and rights.
    for path; do
        if [ -f "$path" ]; then kind=file; elif [ -d "$path" ]; then kind=folder; elif [ -e "$path" ]; then kind=other; else echo -; continue; fi
        rights=-
        for right in r w x; do [ -$right "$path" ] && rights=$rights$right; done
        echo "$kind $(stat -L -c '%s %Y' -- "$path" 2>/dev/null || echo 0 0) $rights"
    done
}

measure() {  # FILE. Fails if it cannot be read.
    [ -f "$1" ] && [ -r "$1" ] && stat -L -c %s -- "$1"
}

ranges() {  # FILE FIRST:SIZE... The first byte of a file is 1.
    file=$1
    shift
    for range; do tail -c "+${range%:*}" "$file" | head -c "${range#*:}"; done 2>/dev/null
}

paths_under() {  # FOLDER MOST. A newline in a name becomes ^A.
    command -v find >/dev/null && find -H "$1" -print0 2>/dev/null | tr '\n\0' '\1\n' | head -n "$(($2 + 1))"
}

limited() {  # SECONDS COMMAND...
    if command -v timeout >/dev/null; then timeout "$@"; else shift; "$@"; fi
}
