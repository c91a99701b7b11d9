# DEBUGGER TICKS VARIABLE... Attaches cuda-gdb to a throwaway `cat` with only those variables, and lets go of it again.
# It prints what they said, and then a word for how it went.
debugger=$1 ticks=$2
shift 2
at=$(mktemp -d "${TMPDIR:-/tmp}/trial-XXXXXX") && mkfifo "$at/in" "$at/go" && : >"$at/out" || exit
trap '' HUP PIPE

lives() { grep -qs '^State:.[^ZX]' "/proc/$1/status"; }
tick() { [ $((ticks -= 1)) -gt 0 ] && sleep 0.02; }
answers() {  # WORD. Whether the throwaway still does its work.
    echo "$1" >&3 2>/dev/null
    until grep -q "$1" "$at/out"; do lives "$throwaway" && tick || return; done
}
end() {
    lives "$gdb" && kill -s KILL "$gdb"
    lives "$throwaway" && kill -s KILL "$throwaway"
    cat "$at/said"
    rm -rf "$at"
    printf '\n%s\n' "$1"
    exit
}

# cuda-gdb takes the place of the throwaway's parent, since Yama lets only an ancestor attach.
TMPDIR=$at sh -c 'debugger=$1; shift
    env -i "$@" "TMPDIR=$0" "$(command -v cat)" <"$0/in" >"$0/out" &
    echo $! >"$0/go"
    read -r _ <"$0/go"
    exec "$debugger" -q -nx -batch -iex "set debuginfod enabled off" -ex "attach $!" -ex detach' \
    "$at" "$debugger" "$@" </dev/null >"$at/said" 2>&1 &
gdb=$!
read -r throwaway <"$at/go"
exec 3>"$at/in"
answers before && grep -q libcuda "/proc/$throwaway/maps" || end unstarted
echo >"$at/go"
while lives "$gdb" && lives "$throwaway"; do tick || end hung; done
# It says why just after the kill, and 13.2 then hangs.
for _ in 1 2 3 4 5 6 7 8 9 10; do lives "$gdb" && ! grep -q '^fatal: ' "$at/said" && sleep 0.05; done
answers after || end killed
wait "$gdb"
[ $? -gt 128 ] && end crashed
end survived
