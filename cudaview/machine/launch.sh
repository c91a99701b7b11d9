# FOLDER STREAMS LAUNCHER... Runs a launcher, prints what its ranks announce, and ends them all when its input ends.
folder=$1 streams=$2
shift 2
exec 3<&0 4<>"$folder/news"
cat <&4 2>/dev/null 3<&- &
(
    trap '' HUP INT PIPE TERM
    cat >/dev/null
    # torchrun gives each rank a session of its own. An id counts only while it still has our folder's name.
    signal() {
        for pid in $(cat "$folder/pids"); do grep -qsF "CUDAVIEW_JOB=$folder" "/proc/$pid/environ" && kill -s "$1" "$pid"; done
    }
    kill -s TERM 0
    signal TERM
    for _ in 1 2 3 4 5 6 7 8 9 10; do [ -e "$folder/ended" ] || sleep 0.2; done
    signal KILL
    rm -rf "$folder"
    kill -s KILL 0
) <&3 >/dev/null 2>&1 &
trap : HUP PIPE TERM
CUDAVIEW_JOB=$folder sh -c "echo \$\$ >>\"\$0/pids\"; exec \"\$@\" $streams" "$folder" "$@" 3<&- 4<&-
status=$?
: >"$folder/ended"
echo "ended $status" >&4
wait
