# FOLDER HOST RANKS TOOLS DEBUGGER PROGRAM... The launcher starts this in place of each rank.
# It runs a cuda-gdb whose MI is on two FIFOs, and keeps the rank's own streams for it on spare descriptors.
# torchrun would turn two dollar signs in a row into one, so its own id is always written with braces.
folder=$1 host=$2 chosen=$3 tools=$4 debugger=$5
shift 5
rank=${RANK:-${OMPI_COMM_WORLD_RANK:-${PMIX_RANK:-${PMI_RANK:-${SLURM_PROCID:-${LOCAL_RANK:-0}}}}}}
size=${WORLD_SIZE:-${OMPI_COMM_WORLD_SIZE:-${PMI_SIZE:-${SLURM_NTASKS:-0}}}}
here=${LOCAL_WORLD_SIZE:-${OMPI_COMM_WORLD_LOCAL_SIZE:-${MPI_LOCALNRANKS:-$size}}}
if [ "$(uname -n)" != "$host" ] || [ ! -p "$folder/news" ] || [ -e "$folder/closed" ]; then exec "$@"; fi
cat /proc/${$}/stat >>"$folder/pids"
case $chosen in
'' | *,$rank,*) ;;
*) echo "free $rank $size $here" >"$folder/news" && exec "$@" ;;
esac
at=$folder/rank-$rank
mkdir "$at" 2>/dev/null || { echo twice >"$folder/news" && exec "$@"; }

# Only bash can name a descriptor above 9, and MPI leaves few below.
input=200 output=201
if [ -z "$BASH_VERSION" ]; then
    input= output=
    for spare in 9 8 7 6 5 4 3; do [ -e /proc/${$}/fd/$spare ] || input=$output output=$spare; done
    [ "$input" ] || { echo crowded >"$folder/news" && exec "$@"; }
fi
[ -e /proc/${$}/fd/0 ] || exec </dev/null
eval "exec $input<&0 $output>&1"
mkfifo "$at/in" "$at/out"
echo "held $rank $size $here ${$} $input $output" >"$folder/news"
PATH=$PATH:$tools SHELL=/bin/sh "$debugger" -q -nx --interpreter=mi3 <"$at/in" >"$at/out"
# If cuda-gdb has died, this stays in the rank's place, or the launcher would end all the others.
while [ -d "$at" ] && [ ! -s "$at/status" ]; do sleep 1; done
exit "$(cat "$at/status" 2>/dev/null || echo 1)"
