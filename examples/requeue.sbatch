#!/bin/sh
# sbatch requeue.sbatch COMMAND...: runs a job on one node, and does what the report's `action` advises.
#SBATCH --requeue --open-mode=append
report=report.$SLURM_JOB_ID.json
cudaview catch --stall 10m --report "$report" "$@" && exit
status=$?
set -- $(python3 -c '
import json, sys
cause = (json.load(open(sys.argv[1]))["findings"] or [{}])[0]
print(cause.get("action", "none"), ",".join(cause.get("hosts", [])) or "none")' "$report") "$@"
action=$1 hosts=$2
shift 2
case $action in
retry) [ "${SLURM_RESTART_COUNT:-0}" -lt 3 ] && scontrol requeue "$SLURM_JOB_ID" ;;
exclude-node) EXCLUDED=${EXCLUDED:+$EXCLUDED,}$hosts; export EXCLUDED; sbatch --exclude="$EXCLUDED" "$0" "$@" ;;
esac
exit $status
