# shellcheck shell=bash disable=SC2154
# GPU Portal's wrapper. Put it beside job_submit.lua, which puts it in front of each GPU job's batch script
# and sets gpuportal_jobs_dir and gpuportal_is_array. It runs that script as Slurm would, and gives it the
# portal's notice.
#
# Slurm starts a job's dependents as soon as the job ends. So one that leaves unfinished on its notice is
# requeued from here, while it is still running, whether or not the portal is up. So is one that Slurm has
# restarted without the portal's leave, before its script begins.
#
# It runs as the job's owner, on the job's first node. It writes only in the job's folder and in /tmp, acts
# only on its own job, and calls no address but the portal's. Read it from "The run", at the end.

# The script inherits this shell's variables, so until it has started only names of our own are set.
trap gpuportal_has_news=yes WINCH
gpuportal_path=$PATH
PATH=/usr/local/bin:/usr/bin:/bin:$PATH
gpuportal_signals=(HUP INT QUIT ABRT ALRM TERM USR1 USR2 URG XCPU)
gpuportal_unfinished=75 # EX_TEMPFAIL
# An array's last task has the id of the whole array.
gpuportal_id=$SLURM_JOB_ID
[[ -z $gpuportal_is_array ]] || gpuportal_id=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
gpuportal_restarts=${SLURM_RESTART_COUNT:-0}

### The gate

# Slurm calls no hook on a requeue, and may start the job again before the portal has held it.
# In any doubt the job runs: one that was held while Slurm schedules by itself would wait for ever.
has_slipped_past() (
    ((gpuportal_restarts)) || return
    unset "${!SQUEUE_@}"
    shown=$(squeue --noheader --jobs="$gpuportal_id" --Format='Reservation:|,admin_comment:') || return
    # Slurm starts the jobs of a reservation. In any other that it releases, the portal notes the restarts.
    released=" (run=[^ ]+/|line=)$gpuportal_restarts "
    [[ $shown == ?(\(null\))\|gpuportal\ * && ! "$shown " =~ $released ]] && is_governed
)

is_governed() (
    unset "${!SBATCH_@}"
    [[ $(sbatch --test-only --partition="$SLURM_JOB_PARTITION" ${SLURM_JOB_ACCOUNT:+"--account=$SLURM_JOB_ACCOUNT"} \
        --comment=gpuportal-check --wrap=true 2>&1) == *" would hold;"* ]]
)

### Starting the script

# Under Slurm's own name for it, so that `sbatch $0` submits what its owner wrote.
unpack_script() {
    gpuportal_scratch=$(mktemp -d "$1/gpuportal-XXXXXXXX") &&
        LC_ALL=C sed '1,/^# gpuportal: the script as it was submitted follows$/d' "$0" >"$gpuportal_scratch/slurm_script" &&
        chmod 700 "$gpuportal_scratch/slurm_script"
}

# Storage that maps owners shows this user's files as someone else's. A new file tells how theirs look.
is_mine() (
    [[ ! -L $1 ]] || exit
    [[ ! -O $1 ]] || exit 0
    sample=$(mktemp -u "$1/.gpuportal-XXXXXX") || exit
    shown=$(set -C && stat -L -c %u /proc/self/fd/3 3>"$sample") # while open, so that nobody can swap it
    rm -f "$sample"
    [[ $shown && $shown == "$(stat -c %u "$1")" ]]
) 2>/dev/null

make_folders() {
    local gpuportal_job=${gpuportal_jobs_dir//\{user\}/$(id -un)}/slurm-$gpuportal_id
    [[ $gpuportal_job != \~/* ]] || gpuportal_job=$(unset HOME && echo ~)${gpuportal_job#\~}
    gpuportal_run=$gpuportal_job/runs/$((gpuportal_restarts + 1)) gpuportal_checkpoints=$gpuportal_job/checkpoints
    [[ ! -e $gpuportal_job && ! -L $gpuportal_job ]] || is_mine "$gpuportal_job" || return
    # Slurm's ids come round again, and a new job must not resume from an old one's save.
    if ((gpuportal_restarts == 0)) && [[ -e $gpuportal_checkpoints ]]; then
        mv "$gpuportal_checkpoints" "$gpuportal_checkpoints-until-$(date +%s)"
    fi
    ((gpuportal_restarts)) || rm -f "$gpuportal_job"/alive-*
    (umask 077 && mkdir -p "$gpuportal_checkpoints" "$gpuportal_run") && is_mine "$gpuportal_job" &&
        rm -f "$gpuportal_run"/{notice,done,result-0} && echo "$SLURMD_NODENAME" >"$gpuportal_run/nodes"
}

become_script() {
    # A job that was submitted by another has inherited that one's.
    unset "${!GPUPORTAL_@}"
    export GPUPORTAL_JOB=slurm-$gpuportal_id GPUPORTAL_RUN=$((gpuportal_restarts + 1))
    export GPUPORTAL_NODES=$SLURM_JOB_NUM_NODES GPUPORTAL_CHECKPOINT_DIR=$gpuportal_checkpoints
    export GPUPORTAL_NOTICE_FILE=$gpuportal_run/notice GPUPORTAL_DONE_FILE=$gpuportal_run/done
    [[ $GPUPORTAL_NODES != 1 ]] || export GPUPORTAL_NODE_RANK=0
    export GPUPORTAL_ALIVE_FILE=$gpuportal_alive
    [[ -z $gpuportal_url ]] || export GPUPORTAL_SAVED_URL=$gpuportal_url
    if [[ $SLURM_EXPORT_ENV && ${SLURM_EXPORT_ENV^^} != ALL* ]]; then # srun passes on only what this names
        [[ ${SLURM_EXPORT_ENV^^} != @(NONE|NIL) ]] || SLURM_EXPORT_ENV=
        SLURM_EXPORT_ENV+=${SLURM_EXPORT_ENV:+,}$(IFS=, && echo "${!GPUPORTAL_*}")
    fi
    # As the kernel would read the first line, but the file may be where nothing can be executed.
    read -r gpuportal_line <"$gpuportal_scratch/slurm_script"
    read -r gpuportal_interpreter gpuportal_option <<<"${gpuportal_line#\#!}"
    PATH=$gpuportal_path
    trap - INT QUIT # which a shell's background jobs would ignore
    exec "$gpuportal_interpreter" ${gpuportal_option:+"$gpuportal_option"} "$gpuportal_scratch/slurm_script" "$@"
}

### Signals and the notice

# Slurm sends a signal either to this shell alone, meaning the script, or to all of the job's processes.
# A witness that ends on any signal tells which, so that the script gets each one once.
start_witness() {
    (
        trap exit "${gpuportal_signals[@]}"
        ulimit -c 0
        while :; do sleep 30 & wait; done
    ) &
    witness=$!
}

pass_on_signals() {
    local signal signals=("${caught[@]}")
    caught=("${caught[@]:${#signals[@]}}")
    sleep 0.1
    if kill -0 "$witness"; then
        for signal in "${signals[@]}"; do kill -s "$signal" "$gpuportal_script"; done
    else
        start_witness
        write_result 137 # SIGKILL may follow
        look_for_shutdown && write_result 137
    fi
}

# A node that shuts down sends SIGTERM to every process, even to one outside the script's process group.
# So does Slurm to a job that it ends or requeues, but that job is then no longer in this run.
look_for_shutdown() {
    [[ $had_sigterm && $bystander ]] && ! kill -0 "$bystander" || return
    bystander=
    [[ $(standing) == ?("RUNNING/$gpuportal_restarts") ]] || return
    shut_down=yes felt=yes
}

# The job's state and its count of restarts, or nothing if the controller does not answer.
standing() { timeout -s KILL 3 squeue --noheader --states=all --jobs="$gpuportal_id" --Format=State:/,RestartCnt:; }

# The portal writes the notice in the job's AdminComment, and then sends SIGWINCH.
heed_notice() {
    local mark pattern=" notice=([0-9]+),([A-Z0-9:]*) .*run=[^ ]+/$gpuportal_restarts *$"
    mark=$(squeue --noheader --jobs="$gpuportal_id" --Format=admin_comment:) || {
        sleep 2
        gpuportal_has_news=yes
        return
    }
    [[ $mark =~ $pattern && ${BASH_REMATCH[1]} != "$kill_at" ]] && kill -0 "$gpuportal_script" || return

    local signal=${BASH_REMATCH[2]} had_notice=$kill_at
    kill_at=${BASH_REMATCH[1]}
    [[ $mark != *" needs-done-file "* ]] || needs_done_file=yes
    # Before the file appears, or a script that is quick to leave would seem to have had no receiver.
    [[ $had_notice ]] || { noticed_at=$(date +%s) && find_receivers "$signal"; }
    echo "$kill_at" >"$gpuportal_run/notice.new"
    mv "$gpuportal_run/notice.new" "$gpuportal_run/notice"
    [[ $had_notice ]] || case $receivers in
        script) kill -s "${signal#B:}" "$gpuportal_script" ;;
        tasks) scancel --quiet --signal="$signal" "$gpuportal_id" ;;
        all) kill -s "$signal" -- -$$ ;;
    esac
}

# The same as for Slurm's own --signal: the script with B:, or else the tasks of srun.
find_receivers() {
    local pids=()
    if [[ -z $1 ]]; then
        return
    elif [[ $1 == B:* ]]; then
        receivers=script pids=("$gpuportal_script")
    elif squeue --noheader --steps --jobs="$gpuportal_id" --format=%i | grep -q '\.[0-9][0-9]*$'; then
        receivers=tasks
        # Slurm 26 gives the script a step's number too, which is negative.
        mapfile -t pids < <(job_processes | xargs -r grep -lzxE 'SLURM_STEP_ID=[0-9]{1,9}' | cut -d/ -f3)
        # What the tasks on other nodes do with it cannot be seen from here.
        ((${#pids[@]} && SLURM_JOB_NUM_NODES == 1)) || felt=unknown
    elif [[ $1 == SIGTERM ]]; then
        receivers=all
        mapfile -t pids < <(echo "$gpuportal_script" && job_processes | cut -d/ -f3)
    fi
    local pid ignored number
    number=$(kill -l "${1#B:}")
    for pid in "${pids[@]}"; do
        ignored=$(sed -n 's/^SigIgn:\s*//p' "/proc/$pid/status")
        [[ -z $ignored ]] || ((0x$ignored >> (number - 1) & 1)) || felt=yes
    done
}

job_processes() { grep -lzxF "GPUPORTAL_NOTICE_FILE=$gpuportal_run/notice" /proc/[0-9]*/environ; }

### Saves

# Calls GPUPORTAL_SAVED_URL with the method $1. The address is a secret, so it is kept out of `ps`.
call_portal() {
    if [[ -z $gpuportal_url ]]; then
        return 1
    elif command -v curl >/dev/null; then
        curl -q -fsg -m 3 -X "$1" -K - <<<"url = $gpuportal_url"
    else
        python3 -I -c 'import sys, urllib.request as web
print(web.urlopen(web.Request(input(), method=sys.argv[1]), timeout=3).read())' "$1" <<<"$gpuportal_url"
    fi
}

# A run on a node that was cut off may live on after Slurm has requeued its job. So each run has a file in the
# job's folder, alive-RUN-…, and ends once a later run has taken it away. That run waits 5 s at most for this.
stop_earlier_runs() (
    cd "${gpuportal_checkpoints%/*}" || exit
    for file in alive-*-*; do
        [[ $file =~ ^alive-([0-9]+)- ]] || continue
        ((BASH_REMATCH[1] <= gpuportal_restarts + 1)) || exit
        ((BASH_REMATCH[1] > gpuportal_restarts)) || mv "$file" "was-$file" || rm -f "$file"
    done
    for _ in {1..25}; do ls was-alive-* || exit 0; sleep 0.2; done
    rm -f was-alive-*
) &>/dev/null

# The listing makes NFS ask its server, and storage that fails is no reason to end a job.
is_replaced() { [[ $gpuportal_alive ]] && ls "${gpuportal_alive%/*}" && [[ ! -e $gpuportal_alive ]]; }

await_replacement() {
    trap '' "${gpuportal_signals[@]}"
    while sleep 1 && kill -0 $$; do
        # shellcheck disable=SC2046 # a list of pids
        ! is_replaced || kill -9 "$gpuportal_script" $(job_processes | cut -d/ -f3)
    done
}

# For scripts that do not report their saves. It looks less and less often, and never for long.
report_saves() {
    local pause=1 since=$gpuportal_run/began
    trap '' "${gpuportal_signals[@]}"
    while sleep "$pause"; do
        pause=$((pause < 15 ? pause * 2 : 30))
        touch "$gpuportal_run/looked"
        [[ $(timeout -s KILL 2 find "$gpuportal_checkpoints" -newer "$since" -print -quit) ]] || continue
        call_portal POST && since=$gpuportal_run/reported && mv "$gpuportal_run/looked" "$since"
    done
}

### The end

yes_if() { if "$@"; then echo yes; else echo no; fi; }

write_result() {
    [[ -z $(find "$gpuportal_checkpoints" -newer "$gpuportal_run/began" -print -quit) ]] || saved=yes
    printf '%s\n' "exit_code=$1" "ended_at=$(date +%s)" "noticed=$(yes_if test "$kill_at")" "felt_signal=$felt" \
        "done=$(yes_if test -e "$gpuportal_run/done")" "saved=$saved" "shut_down=$shut_down" >"$gpuportal_run/result-0"
}

# Prints the dependency of each copy of itself that the script has submitted since its notice.
copies() {
    local submitted restarts dependency mark name
    SLURM_TIME_FORMAT=%s squeue --noheader --all --user="$UID" \
        --Format='SubmitTime:|,RestartCnt:|,Dependency:|,admin_comment:|,Name:' |
        while IFS='|' read -r submitted restarts dependency mark name; do
            [[ "$mark " == *" from=$SLURM_JOB_ID "* && ($name == "$SLURM_JOB_NAME" || $name == slurm_script) ]] &&
                [[ $restarts == 0 && $submitted =~ ^[0-9]+$ ]] && ((submitted >= noticed_at)) && echo "on $dependency"
        done
}

# Tries $1 times.
requeue() {
    local tries said
    for ((tries = 0; tries < $1; tries++)); do
        # A node that was cut off can outlast its run, and the id is then a later run's.
        [[ $(standing) == ?(*"/$gpuportal_restarts") ]] || return
        # "Incomplete" leaves alone a job that has been cancelled or requeued meanwhile.
        said=$(scontrol requeuehold Incomplete "$gpuportal_id" 2>&1) && return
        [[ $said != *disabled* ]] || return # --no-requeue
        sleep 2
    done
}

# By the portal's own rule, a run that had its notice has finished if it says so, or cannot have acted on it.
finish() {
    # shellcheck disable=SC2046 # a list of pids
    kill -9 $(jobs -pr)
    write_result "$1"
    ! is_replaced || exit $gpuportal_unfinished
    [[ $kill_at || $shut_down == yes ]] || exit "$1"
    [[ ! -e $gpuportal_run/done ]] || exit 0
    if [[ -z $kill_at ]]; then
        is_governed && requeue 3 # the shutdown waits for this
        exit $gpuportal_unfinished
    fi
    if [[ $1 == 0 && $felt == no && $saved == no && $needs_done_file == no ]]; then
        # It may have saved somewhere else, and told the portal.
        [[ $(call_portal GET) == *'"saved":'*true* ]] || exit 0
        saved=yes && write_result "$1"
    fi
    case $(copies) in
        "") requeue 60 ;;
        *afterok:"$gpuportal_id"[!0-9]*) exit "$1" ;; # the copy would never start otherwise
    esac
    exit $(($1 ? $1 : gpuportal_unfinished))
}

### The run

if { has_slipped_past && scontrol requeuehold Incomplete "$gpuportal_id"; } </dev/null &>/dev/null; then
    exit $gpuportal_unfinished
fi

unpack_script /tmp || unpack_script /dev/shm || exit
gpuportal_alive=
trap 'rm -rf "$gpuportal_scratch" ${gpuportal_alive:+"$gpuportal_alive" "${gpuportal_alive%/*}/was-${gpuportal_alive##*/}"}' EXIT
if make_folders; then
    gpuportal_alive=$(mktemp "${gpuportal_checkpoints%/*}/alive-$((gpuportal_restarts + 1))-XXXXXX" 2>/dev/null)
    stop_earlier_runs || { echo "GPU Portal: A later run of the job has begun." >&2 && exit $gpuportal_unfinished; }
else
    gpuportal_run=$gpuportal_scratch
    [[ -w $gpuportal_checkpoints ]] && is_mine "${gpuportal_checkpoints%/*}" ||
        gpuportal_checkpoints=$PWD/checkpoints/$SLURM_JOB_ID
    mkdir -p "$gpuportal_checkpoints"
    echo "GPU Portal: The job's folder cannot be written. Its checkpoint folder is $gpuportal_checkpoints." >&2
fi
gpuportal_url=$(cat "$gpuportal_run/saved-url" 2>/dev/null)
touch "$gpuportal_run/began"
sleep 0.02 # files are dated by a coarse clock, and the script's first must be newer

(become_script "$@") <&0 &
gpuportal_script=$!

# What this shell says of the script's death ("Killed") is kept out of the log.
exec >/dev/null 2>&1
unset "${!SQUEUE_@}" "${!SCANCEL_@}"
kill_at='' noticed_at='' receivers='' felt=no saved=no needs_done_file=no caught=() had_sigterm='' shut_down=no
start_witness
setsid sleep infinity &
bystander=$!
for signal in "${gpuportal_signals[@]}"; do
    # shellcheck disable=SC2064
    trap "caught+=($signal)" "$signal"
done
trap 'caught+=(TERM) had_sigterm=yes' TERM
[[ -z $gpuportal_url ]] || { report_saves & }
await_replacement &

# Not in `wait`, which loses the exit code if a signal comes just as the script ends.
while kill -0 "$gpuportal_script"; do
    [[ -z $gpuportal_has_news ]] || { gpuportal_has_news='' && heed_notice; }
    ((${#caught[@]} == 0)) || pass_on_signals
    if [[ $kill_at && -e $gpuportal_run/done ]] && (($(date +%s) >= kill_at - 1)); then
        finish 137 # or the portal would requeue a job that has finished
    fi
    sleep 0.2
done
sleep 0.2 # a shutdown signals processes one by one, and the script may have been first
trap '' WINCH "${gpuportal_signals[@]}"
wait "$gpuportal_script"
exit_code=$?
look_for_shutdown && write_result 137
# The script may have died of the notice, while its program is still saving.
while [[ $receivers == all && $exit_code == 143 && $(job_processes) ]]; do sleep 0.2; done
give_up_at=$((SECONDS + 90)) # as long as systemd allows
while [[ $shut_down == yes && $(job_processes) ]] && ((SECONDS < give_up_at)); do sleep 0.2; done
finish "$exit_code"
