# shellcheck shell=sh disable=SC2154
# The whole job of a session: it holds the GPUs, lets its owner's shells in, and may start Jupyter.
# It needs only a POSIX shell and the tools that BusyBox has too. launching.py sets the gpuportal_ values and
# calls hold_for_shells or run_jupyter. Shells inherit these variables, so other names are set only afterwards.

say() { echo "GPU Portal: $*"; }

# The owner's alone, and on the node: shared storage may map owners, and cannot always hold a socket.
gpuportal_private=$(mktemp -d /tmp/gpuportal-XXXXXX 2>/dev/null || mktemp -d /dev/shm/gpuportal-XXXXXX) || exit 126
trap 'rm -rf "$gpuportal_private"' EXIT
trap 'exit 143' TERM

# An engine's tool gives a shell the GPUs, but not the job's variables or folder. `enter` adds those.
let_shells_in() {
    # They hold secrets, so the file has no name, and goes with this process even if that is killed.
    exec 7>"$gpuportal_private/variables"
    rm "$gpuportal_private/variables"
    (
        # The shell is a step of its own in Slurm.
        # shellcheck disable=SC2046
        unset TERM PWD OLDPWD JUPYTER_TOKEN $(env | sed -n 's/^\(SLURM_[A-Z0-9_]*\)=.*/\1/p')
        export -p
        echo "gpuportal_private=$gpuportal_private gpuportal_holder=$$"
    ) >&7
    printf %s "$gpuportal_program" >"$gpuportal_private/program"
    printf '%s\n' '[ -r ~/.bashrc ] && . ~/.bashrc' "PS1='[job $gpuportal_job] '\$PS1" >"$gpuportal_private/bashrc"
    printf '%s\n' ". /proc/$$/fd/7" "$gpuportal_enter" >"${GPUPORTAL_NOTICE_FILE%/*}/enter"
}

shells() {
    for mark in "$gpuportal_private"/shell-*; do
        if [ -d "/proc/${mark##*-}" ]; then echo "${mark##*-}"; else rm -f "$mark"; fi
    done
}

# Where a shell outlives its connection, all that tells of a lost one is a prompt at which nothing happens.
is_in_use() {
    [ "$gpuportal_idle_minutes" != 0 ] && [ -z "$gpuportal_program" ] || return 0
    [ -z "$(find -L "/proc/$1/fd/0" -mmin "-$gpuportal_idle_minutes")" ] || return 0
    for shell in $(grep -ls "^PPid:[[:space:]]*$1\$" /proc/[0-9]*/status | cut -d/ -f3); do
        ! grep -qs "^PPid:[[:space:]]*$shell\$" /proc/[0-9]*/status || return 0
    done
    return 1
} 2>/dev/null

is_anybody_in() {
    for pid in $(shells); do ! is_in_use "$pid" || return 0; done
    return 1
}

# After a notice: warns each shell once, and says whether the kill is so near that it is time to clear up.
is_time_up() {
    [ -e "$GPUPORTAL_NOTICE_FILE" ] || return
    read -r kill_at <"$GPUPORTAL_NOTICE_FILE"
    left=$((${kill_at:-0} - $(date +%s)))
    [ "$left" -gt 2 ] || return 0
    for pid in $(shells); do
        [ -e "$gpuportal_private/warned-$pid" ] ||
            printf '\r\n\a\033[7m Save your work: this session ends in %ss. \033[0m\r\n' "$left" |
            timeout 1 tee "$gpuportal_private/warned-$pid" "/proc/$pid/fd/0" >/dev/null 2>&1
    done
    return 1
}

finish() {
    : >"$GPUPORTAL_DONE_FILE"
    exit "$1"
}

hold_for_shells() {
    let_shells_in
    say "The session is ready."
    used_at=$(date +%s) left=
    until is_time_up; do
        if is_anybody_in; then
            used_at=$(date +%s)
        elif [ -s "$gpuportal_private/exit-code" ]; then
            finish "$(cat "$gpuportal_private/exit-code")"
        elif [ "$left" ]; then
            break # it has had its notice, and there is nobody to save anything
        elif [ $(($(date +%s) - used_at)) -ge "$gpuportal_empty_s" ]; then
            say "Nobody was in the session for $((gpuportal_empty_s / 60)) minutes, so it has ended."
            finish 0
        fi
        sleep 1
    done
    exit 143
}

# Files, because everyone on the node sees arguments. They come before the owner's own, which often turn the token
# off. Kernels talk over private sockets: on a port, any user of the node could read what they print.
configure_jupyter() {
    # Debian gives a machine's own name this address, which no other machine reaches.
    case $(getent hosts "$MASTER_ADDR" 2>/dev/null) in 127.0.1.1\ *) ip=0.0.0.0 ;; *) ip=$MASTER_ADDR ;; esac
    for app in server lab notebook; do
        printf '{"IdentityProvider": {"token": "%s"}, "KernelManager": {"transport": "ipc"},
            "ExtensionApp": {"open_browser": false}, "ServerApp": {"ip": "%s", "port": %s, "port_retries": 50,
            "open_browser": false, "allow_root": true, "shutdown_no_activity_timeout": %s}}' \
            "$JUPYTER_TOKEN" "$ip" "$gpuportal_port" "$gpuportal_jupyter_idle_s" \
            >"$gpuportal_private/jupyter_${app}_config.json"
    done
    # Jupyter reads the file of this name even if it is given --config.
    printf %s "$gpuportal_token_guard" >"$gpuportal_private/jupyter_config.py"
    unset JUPYTER_NO_CONFIG
    export JUPYTER_RUNTIME_DIR="$gpuportal_private"
    export JUPYTER_CONFIG_PATH="$gpuportal_private${JUPYTER_CONFIG_PATH:+:$JUPYTER_CONFIG_PATH}"
}

# From the file in which Jupyter describes itself.
jupyters() { sed -n "s/^ *\"$1\": \"*\([^\",]*\).*/\1/p" "$gpuportal_private"/*server-*.json 2>/dev/null | head -n 1; }

# Jupyter names its port before it has it. If another user took it, the link would give them the token.
is_listening() { grep -Eqs ":$(printf %04X "$1") [0-9A-F:]+ 0A( +[^ ]+){3} +$(id -u) " /proc/net/tcp /proc/net/tcp6; }

stop_jupyter() {
    kill "$(jupyters pid)" "$starter" 2>/dev/null
    exit "$1"
}

run_jupyter() {
    gpuportal_start=${gpuportal_program:-$(command -v jupyter-lab >/dev/null && echo jupyter-lab)}
    gpuportal_start=${gpuportal_start:-$(command -v jupyter-notebook >/dev/null && echo jupyter-notebook)}
    if [ -z "$gpuportal_start" ]; then
        say "Jupyter is not installed here: there is no jupyter-lab in $PATH."
        say "Install jupyterlab in the job's environment or image, or give a command that starts it."
        exit 127
    fi
    gpuportal_program=
    [ -z "$gpuportal_enter" ] || let_shells_in
    (configure_jupyter && exec /bin/sh -c "$gpuportal_start" 7>&-) &
    starter=$! is_ready='' began_at=$(date +%s)
    while kill -0 "$starter" 2>/dev/null; do
        ! is_time_up || stop_jupyter 143
        if [ -z "$is_ready" ] && port=$(jupyters port) && [ "$(jupyters url)" ]; then
            # For a command that keeps Jupyter from reading jupyter_config.py.
            if [ "$(jupyters token)" != "$JUPYTER_TOKEN" ]; then
                say "Jupyter was stopped, since its command or its settings replace the session's token."
                stop_jupyter 1
            fi
            is_listening "$port" && is_ready=yes && say "The session is ready, on port $port."
        fi
        if [ -z "$is_ready" ] && [ $(($(date +%s) - began_at)) -ge "$gpuportal_empty_s" ]; then
            say "The command has not started Jupyter in $((gpuportal_empty_s / 60)) minutes."
            stop_jupyter 1
        fi
        sleep 1
    done
    wait "$starter" || exit
    [ "$is_ready" ] || { say "The command ended without starting Jupyter."; exit 1; }
    finish 0
}
