# FOLDER COMMAND... Runs a cuda-gdb that is to attach, so that its program survives our sudden end.
# Left alone, cuda-gdb cannot detach from a CUDA program that is running, and dies at once if its output is closed.
mkdir -p "$1"
at=$1/attached
shift
rm -f "$at.in" "$at.out"
mkfifo "$at.in" "$at.out" || exit
exec 3<&0
(
    trap '' HUP PIPE
    sh -c 'echo $$ >"$0"; exec cat' "$at.feeder" <&3
    rm -f "$at.feeder"
    for _ in 1 2 3; do printf '\n-exec-interrupt\n' && sleep 1 && printf '%s\n' -target-detach || exit; done
) >"$at.in" 2>/dev/null &
(trap '' HUP PIPE; cat; cat >/dev/null) <"$at.out" 2>/dev/null 3<&- &
exec "$@" <"$at.in" >"$at.out" 2>&1 3<&-
