# shellcheck shell=sh
# Runs one rank of a run under Slurm or Kubernetes: gives the notice, kills on time, and says how it ended.
# It needs only a POSIX shell and the tools that BusyBox has too. is_mine.sh goes in front of it.
#
#   sh -c "$this" rank COMMAND SPARES_SHELL DIRECTORY JOB_FOLDER RANK_FOLDER ORDER_FILE RESULT_FILE
#
# SPARES_SHELL is yes if the command's shell only waits for one program, and gets no signal.
# DIRECTORY may be empty. JOB_FOLDER lasts from run to run, and RANK_FOLDER is this rank's alone.
# ORDER_FILE is empty until the portal writes "KILL_AT SIGNAL_NUMBER" to it. rank.py reads RESULT_FILE.
#
# The job inherits this shell's variables, so until it has started only names of our own are set.
gpuportal_command=$1 gpuportal_spares_shell=$2 gpuportal_directory=${3:-$4/work} gpuportal_job_folder=$4
gpuportal_folder=$5 gpuportal_order=$6 gpuportal_result=$7 gpuportal_path=$PATH
export GPUPORTAL_CHECKPOINT_DIR="$4/checkpoints" GPUPORTAL_NOTICE_FILE="$5/notice" GPUPORTAL_DONE_FILE="$5/done"
PATH=$PATH:/usr/bin:/bin
# To outlive SIGTERM, and write the result. A container's first process would not even hear it without a trap.
gpuportal_had_sigterm=no
trap gpuportal_had_sigterm=yes TERM

fail_to_start() {
    echo "GPU Portal: $1" >&2
    echo "error=$1" >"$gpuportal_result" || touch "$gpuportal_result-full" # an empty file needs no room
    exit 126
}

why_closed() {
    [ -d "$gpuportal_job_folder" ] && [ ! -O "$gpuportal_job_folder" ] || return
    echo " Its storage gives it to uid $(stat -c %u "$gpuportal_job_folder"). If that maps owners, it must let every uid in."
}

children_of() {
    grep -ls "^PPid:[[:space:]]*$1\$" /proc/[0-9]*/status | cut -d/ -f3
}

# Prints 1 or 0 for whether a mask of a process has a signal, and nothing if the process has ended.
in_mask() {
    mask=$(sed -n -e '/^State:[[:space:]]*[ZX]/q' -e "s/^$1:.*\(........\)\$/\1/p" "/proc/$2/status")
    [ -z "$mask" ] || echo $((0x$mask >> ($3 - 1) & 1))
}

handles_signal() {
    case $(cat "/proc/$1/comm") in sh | ash | bash | dash | ksh | zsh) return 1 ;; esac
    [ "$(in_mask SigCgt "$1" "$2")" = 1 ]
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
    receivers=
    [ "$signal" = 0 ] || receivers=$(family "$job" "$signal")
    [ "$gpuportal_spares_shell" = no ] || receivers=${receivers#"$job"}
    # Before the file appears, or a job that is quick to leave would seem to have had no receiver.
    for pid in $receivers; do
        [ "$(in_mask SigIgn "$pid" "$signal")" = 0 ] && rm -f "$gpuportal_folder/unfelt" && break
    done
    echo "$kill_at" >"$gpuportal_folder/notice.new" && mv "$gpuportal_folder/notice.new" "$GPUPORTAL_NOTICE_FILE"
    # shellcheck disable=SC2086
    [ -z "$receivers" ] || kill "-$signal" $receivers
    while [ "$(date +%s)" -lt "$kill_at" ]; do
        sleep 0.2
        read -r repeated _ <"$gpuportal_order"
        [ "$repeated" -lt "$kill_at" ] && kill_at=$repeated
    done
    kill_job "$job"
    kill -9 "$gpuportal_witness" # in case the script itself is gone
}

# A run on a node that was cut off may live on after the portal has replaced it. So each rank has a file in the
# job's folder, alive-RUN-…, and ends once a later run has taken it away. That run waits 5 s at most for this.
# Renaming and removing work even on a full disk. batch_wrapper.sh does the same.
stop_earlier_runs() (
    cd "$gpuportal_job_folder" || exit
    for file in alive-*-*; do
        run=${file#alive-} run=${run%-*}
        if [ "$run" -gt "$GPUPORTAL_RUN" ]; then exit 1; fi
        if [ "$run" -lt "$GPUPORTAL_RUN" ]; then mv "$file" "was-$file" || rm -f "$file"; fi
    done
    for _ in $(seq 25); do ls was-alive-* >/dev/null || exit 0; sleep 0.2; done
    rm -f was-alive-*
) 2>/dev/null

# The listing makes NFS ask its server, and storage that fails is no reason to end a job.
is_replaced() { ls "$gpuportal_job_folder" >/dev/null && [ "$gpuportal_alive" ] && [ ! -e "$gpuportal_alive" ]; }

await_replacement() {
    trap '' TERM
    until [ -s "$gpuportal_folder/pid" ]; do sleep 0.2; done
    read -r job <"$gpuportal_folder/pid"
    while sleep 1 && kill -0 "-$job"; do ! is_replaced || kill_job "$job"; done
}

# Calls GPUPORTAL_SAVED_URL with the method $1. The address is a secret, so it is kept out of `ps` if possible.
call_portal() {
    if [ -z "$GPUPORTAL_SAVED_URL" ]; then
        return 1
    elif command -v curl >/dev/null; then
        echo "url = $GPUPORTAL_SAVED_URL" | curl -q -fsg -m 3 -X "$1" -K -
    elif command -v python3 >/dev/null; then
        python3 -I -c 'import os, sys, urllib.request as web
print(web.urlopen(web.Request(os.environ["GPUPORTAL_SAVED_URL"], method=sys.argv[1]), timeout=3).read())' "$1"
    else
        # shellcheck disable=SC2046
        timeout 3 wget -q -O - $([ "$1" = GET ] || echo --post-data=) "$GPUPORTAL_SAVED_URL"
    fi
}

# For jobs that do not report their saves. It looks less and less often, and never for long.
report_saves() {
    pause=1 since=$gpuportal_folder/began
    while sleep "$pause"; do
        pause=$((pause < 15 ? pause * 2 : 30))
        touch "$gpuportal_folder/looked"
        [ -n "$(timeout 2 find "$GPUPORTAL_CHECKPOINT_DIR" -newer "$since" | head -n 1)" ] || continue
        call_portal POST && since=$gpuportal_folder/reported && mv "$gpuportal_folder/looked" "$since"
    done
}

yes_if() { if "$@"; then echo yes; else echo no; fi; }

has_saved() { [ -n "$(find "$GPUPORTAL_CHECKPOINT_DIR" -newer "$gpuportal_folder/began" | head -n 1)" ]; }

# write_result EXIT_CODE NOTICED SAVED SHUT_DOWN
write_result() {
    printf '%s\n' "exit_code=$1" "ended_at=$(date +%s)" "noticed=$2" "saved=$3" "shut_down=$4" \
        "felt_signal=$(yes_if [ ! -e "$gpuportal_folder/unfelt" ])" "done=$(yes_if [ -e "$GPUPORTAL_DONE_FILE" ])" \
        >"$gpuportal_result"
}

# A node that shuts down sends SIGTERM to every process. A job that signals its parent or every shell misses the
# witness, and so does a Pod's deletion, which does not reach the job either.
is_shutting_down() {
    sleep 0.2 # they are signalled one by one, and the job may have been first
    kill -9 "$gpuportal_witness"
    wait "$gpuportal_witness"
    [ "$? $gpuportal_had_sigterm" = "143 yes" ]
}

[ ! -s "$gpuportal_order" ] || fail_to_start "Stopped before it started."
command -v setsid >/dev/null || fail_to_start "The program setsid is missing."
gpuportal_said=$(umask 077 && mkdir -p "$GPUPORTAL_CHECKPOINT_DIR" "$gpuportal_job_folder/work" "$gpuportal_folder" 2>&1) ||
    fail_to_start "The job's folder cannot be made by uid $(id -u): ${gpuportal_said##*: }.$(why_closed)"
is_mine "$gpuportal_job_folder" || fail_to_start "The job's folder belongs to someone else."
# shellcheck disable=SC2088 # the tilde is text here
case $gpuportal_directory in "~" | "~/"*) gpuportal_directory=$HOME${gpuportal_directory#"~"} ;; esac
cd "$gpuportal_directory" || fail_to_start "The working directory cannot be entered."
gpuportal_alive=$(mktemp "$gpuportal_job_folder/alive-$GPUPORTAL_RUN-XXXXXX" 2>/dev/null)
export GPUPORTAL_ALIVE_FILE="$gpuportal_alive"
trap '[ -z "$gpuportal_alive" ] || rm -f "$gpuportal_alive" "$gpuportal_job_folder/was-${gpuportal_alive##*/}"' EXIT
stop_earlier_runs || fail_to_start "A later run of the job has begun: see the files alive-* in the job's folder."
: >"$gpuportal_folder/unfelt" # removing a file works even on a full disk
: >"$gpuportal_folder/began"
# The job's first file must be newer. Files are dated by a coarse clock, and BusyBox compares whole seconds.
for _ in $(seq 30); do
    sleep 0.04 && touch "$gpuportal_folder/unfelt"
    [ -z "$(find "$gpuportal_folder/unfelt" -newer "$gpuportal_folder/began")" ] || break
done 2>/dev/null

sleep 1000000000 >/dev/null 2>&1 &
gpuportal_witness=$!
[ "$gpuportal_had_sigterm" = no ] || { kill -9 "$gpuportal_witness"; fail_to_start "Stopped before it started."; }
{
    # SIGKILL may follow while the job is still saving, and this is then all that is known.
    trap 'write_result 137 "$(yes_if [ -e "$GPUPORTAL_NOTICE_FILE" ])" "$(yes_if has_saved)" yes' TERM
    await_order
} >/dev/null 2>&1 &
gpuportal_watcher=$!
await_replacement >/dev/null 2>&1 &
gpuportal_guard=$!
gpuportal_reporter=
if [ "$GPUPORTAL_NODE_RANK" = 0 ] && [ -n "$GPUPORTAL_SAVED_URL" ]; then
    report_saves >/dev/null 2>&1 &
    gpuportal_reporter=$!
fi
# In the foreground, because a shell's background jobs ignore SIGINT. What this shell says of its death
# ("Killed") is kept out of the log.
exec 2>/dev/null
# shellcheck disable=SC2016 # for the inner shell
setsid sh -c 'echo $$ >"$1" || exit 126; PATH=$2 exec /bin/sh -c "$3" 2>&1' \
    rank "$gpuportal_folder/pid" "$gpuportal_path" "$gpuportal_command" </dev/null
exit_code=$?
if [ $exit_code = 126 ] && [ ! -s "$gpuportal_folder/pid" ]; then
    kill -9 "$gpuportal_witness"
    for helper in $gpuportal_watcher $gpuportal_guard $gpuportal_reporter; do kill_job "$helper"; done
    fail_to_start "The disk of the job's folder is full."
fi

read -r job <"$gpuportal_folder/pid"
noticed=$(yes_if [ -e "$GPUPORTAL_NOTICE_FILE" ])
shut_down=no
is_shutting_down && shut_down=yes && rm -f "$gpuportal_folder/unfelt"
# The job's shell may have died of the signal, while its program is still saving. systemd allows it 90 s.
while [ "$noticed" = yes ] && kill -0 "-$job" && kill -0 "$gpuportal_watcher"; do sleep 0.1; done
give_up_at=$(($(date +%s) + 90))
while [ "$shut_down" = yes ] && kill -0 "-$job" && [ "$(date +%s)" -lt "$give_up_at" ]; do sleep 0.1; done
kill -9 "$gpuportal_watcher" "-$job"
kill_job "$gpuportal_guard"
! is_replaced || echo "GPU Portal: A later run of the job has taken over."
[ -z "$gpuportal_reporter" ] || kill_job "$gpuportal_reporter"

saved=$(yes_if has_saved)
# Whether this was a finish then hangs on a save that it may have made elsewhere, and reported.
if [ "$noticed $exit_code $saved" = "yes 0 no" ] && [ -e "$gpuportal_folder/unfelt" ]; then
    call_portal GET | grep -q '"saved": *true' && saved=yes
fi

write_result "$exit_code" "$noticed" "$saved" "$shut_down"
# A failure makes the engine kill the other ranks, and after a notice they are owed their grace.
[ "$noticed" = no ] || exit 0
[ "$shut_down" = yes ] || exit "$exit_code"
[ -e "$GPUPORTAL_DONE_FILE" ] || exit 75 # EX_TEMPFAIL
