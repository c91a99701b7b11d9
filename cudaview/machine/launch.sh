# FOLDER STREAMS LAUNCHER... Runs a launcher, prints what its ranks announce, and ends them all when its input ends.
folder=$1 streams=$2
shift 2
exec 3<&0 4<>"$folder/news"
cat <&4 2>/dev/null 3<&- &
(
    trap '' HUP INT PIPE TERM
    cat >/dev/null
    # torchrun gives each rank a session of its own. Those in our group are signalled with it, and only so, since
    # Open MPI takes a second SIGTERM for a second Ctrl-C. An id counts only while it has the start time that it had.
    signal() {
        sed 's/ (.*) / /' "$folder/pids" | cut -d ' ' -f 1,21 | while read -r pid began; do
            now=$(sed 's/ (.*) / /' "/proc/$pid/stat" | cut -d ' ' -f 4,21)
            [ "${now#* }" = "$began" ] && [ "${now% *}" != "$group" ] && kill -s "$1" "$pid"
        done
    }
    group=$(sed 's/ (.*) / /' /proc/self/stat | cut -d ' ' -f 4)
    kill -s TERM 0
    signal TERM
    for _ in 1 2 3 4 5 6 7 8 9 10; do [ -e "$folder/ended" ] || sleep 0.2; done
    signal KILL
    rm -rf "$folder"
    kill -s KILL 0
) <&3 >/dev/null 2>&1 &
trap : HUP PIPE TERM
sh -c "cat /proc/\$\$/stat >>\"\$0/pids\"; exec \"\$@\" $streams" "$folder" "$@" 3<&- 4<&-
status=$?
: >"$folder/ended"
echo "ended $status" >&4
wait
