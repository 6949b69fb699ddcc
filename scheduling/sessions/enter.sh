# shellcheck shell=sh disable=SC2154
# What srun or kubectl runs to open a shell in a session. session.sh puts the job's variables in front of it.
cd -P "/proc/$gpuportal_holder/cwd" || exit 126
rm -f "$gpuportal_private/exit-code"
: >"$gpuportal_private/shell-$$"
trap : INT QUIT

case $SHELL in */nologin | */false) SHELL= ;; esac
[ -x "$SHELL" ] || SHELL=$(command -v bash || echo /bin/sh)
export SHELL
if [ -s "$gpuportal_private/program" ]; then
    /bin/sh -c "$(cat "$gpuportal_private/program")"
elif [ "${SHELL##*/}" = bash ]; then
    "$SHELL" --rcfile "$gpuportal_private/bashrc"
else
    "$SHELL"
fi
exit_code=$?

# Leaving ends the session, and losing the connection must not. That kills this script too, or takes its terminal.
sleep 0.3
[ ! -t 0 ] || echo "$exit_code" 2>/dev/null >"$gpuportal_private/exit-code"
exit "$exit_code"
