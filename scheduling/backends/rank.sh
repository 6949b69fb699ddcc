# shellcheck shell=sh
# Runs one rank of a run under Slurm or Kubernetes: gives the notice, kills on time, and says how it ended.
# It needs only a POSIX shell and the tools that BusyBox has too.
#
#   sh -c "$this" rank COMMAND DIRECTORY JOB_FOLDER RANK_FOLDER ORDER_FILE RESULT_FILE
#
# DIRECTORY may be empty. JOB_FOLDER lasts from run to run, and RANK_FOLDER is this rank's alone.
# ORDER_FILE is empty until the portal writes "KILL_AT SIGNAL_NUMBER" to it. rank.py reads RESULT_FILE.
#
# The job inherits this shell's variables, so until it has started only names of our own are set.
gpuportal_command=$1 gpuportal_directory=${2:-$3/work} gpuportal_job_folder=$3 gpuportal_folder=$4
gpuportal_order=$5 gpuportal_result=$6 gpuportal_path=$PATH
export GPUPORTAL_CHECKPOINT_DIR="$3/checkpoints" GPUPORTAL_NOTICE_FILE="$4/notice" GPUPORTAL_DONE_FILE="$4/done"
PATH=$PATH:/usr/bin:/bin

fail_to_start() {
    echo "GPU Portal: $1" >&2
    echo "error=$1" >"$gpuportal_result"
    exit 126
}

children_of() {
    grep -ls "^PPid:[[:space:]]*$1\$" /proc/[0-9]*/status | cut -d/ -f3
}

handles_signal() {
    case $(cat "/proc/$1/comm") in sh | ash | bash | dash | ksh | zsh) return 1 ;; esac
    caught=$(sed -n 's/^SigCgt:.*\(........\)$/\1/p' "/proc/$1/status")
    [ $((0x${caught:-0} >> ($2 - 1) & 1)) = 1 ]
}

# A program with a handler answers for its own children: a data loader's workers would die of the signal,
# and take down the trainer that is trying to save.
family() {
    echo "$1"
    handles_signal "$1" "$2" || for child in $(children_of "$1"); do family "$child" "$2"; done
}

kill_job() {
    # shellcheck disable=SC2046 # a list of pids
    kill -9 $(family "$1" 9) "-$1"
}

await_order() {
    until [ -s "$gpuportal_order" ] && [ -s "$gpuportal_folder/pid" ]; do sleep 0.2; done
    read -r job <"$gpuportal_folder/pid"
    read -r kill_at signal <"$gpuportal_order"
    echo "$kill_at" >"$gpuportal_folder/notice.new" && mv "$gpuportal_folder/notice.new" "$GPUPORTAL_NOTICE_FILE"
    # shellcheck disable=SC2046
    [ "$signal" = 0 ] || kill "-$signal" $(family "$job" "$signal")
    while [ "$(date +%s)" -lt "$kill_at" ]; do
        sleep 0.2
        read -r repeated _ <"$gpuportal_order"
        [ "$repeated" -lt "$kill_at" ] && kill_at=$repeated
    done
    kill_job "$job"
}

yes_if() { if "$@"; then echo yes; else echo no; fi; }

[ ! -s "$gpuportal_order" ] || fail_to_start "Stopped before it started."
command -v setsid >/dev/null || fail_to_start "The program setsid is missing."
(umask 077 && mkdir -p "$GPUPORTAL_CHECKPOINT_DIR" "$gpuportal_job_folder/work" "$gpuportal_folder") ||
    fail_to_start "The job's folder cannot be made."
if [ ! -O "$gpuportal_job_folder" ] || [ -L "$gpuportal_job_folder" ]; then
    fail_to_start "The job's folder belongs to someone else."
fi
# shellcheck disable=SC2088 # the tilde is text here
case $gpuportal_directory in "~" | "~/"*) gpuportal_directory=$HOME${gpuportal_directory#"~"} ;; esac
cd "$gpuportal_directory" || fail_to_start "The working directory cannot be entered."
: >"$gpuportal_folder/began"

await_order >/dev/null 2>&1 &
gpuportal_watcher=$!
trap : TERM # outlive the engine's own SIGTERM, to write the result
# In the foreground, because a shell's background jobs ignore SIGINT. What this shell says of its death
# ("Killed") is kept out of the log.
exec 2>/dev/null
# shellcheck disable=SC2016 # for the inner shell
setsid sh -c 'echo $$ >"$1" && PATH=$2 exec /bin/sh -c "$3" 2>&1' \
    rank "$gpuportal_folder/pid" "$gpuportal_path" "$gpuportal_command" </dev/null
exit_code=$?

read -r job <"$gpuportal_folder/pid"
noticed=$(yes_if [ -e "$GPUPORTAL_NOTICE_FILE" ])
# The job's shell may have died of the notice, while its program is still saving.
while [ "$noticed" = yes ] && kill -0 "-$job" && kill -0 "$gpuportal_watcher"; do sleep 0.1; done
kill -9 "$gpuportal_watcher" "-$job"

cat >"$gpuportal_result" <<RESULT
exit_code=$exit_code
ended_at=$(date +%s)
noticed=$noticed
done=$(yes_if [ -e "$GPUPORTAL_DONE_FILE" ])
saved=$(yes_if [ -n "$(find "$GPUPORTAL_CHECKPOINT_DIR" -newer "$gpuportal_folder/began" | head -n 1)" ])
RESULT
# A failure makes the engine kill the other ranks, and after a notice they are owed their grace.
[ "$noticed" = yes ] || exit "$exit_code"
