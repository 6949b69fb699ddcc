# shellcheck shell=sh
# Measures or empties folders of ended jobs, as their owner. It follows no link, and stays on one file system.
# It needs only a POSIX shell and the tools that BusyBox has too. is_mine.sh goes in front of it.
#
#   sh -c "$this" folders measure|delete BEGIN_WITHIN_S LONGEST_S FOLDER...
#
# For each folder that it gets to, it prints an exit code and the last thing that was said. folders.py reads that.
action=$1 stop_at=$(($(date +%s) + $2)) longest_s=$3
shift 3
renice -n 10 -p $$ >/dev/null 2>&1 # Debian's BusyBox has no nice

measure() {
    [ -z "$(ls -A)" ] || timeout "$longest_s" du -skx .
}

# Only -delete reaches paths of any length, but Debian's BusyBox lacks it. `rm -r` would enter what is mounted here.
empty() {
    if find . -maxdepth 0 -name nothing -delete 2>/dev/null; then
        timeout "$longest_s" find . -xdev -mindepth 1 -delete
    else
        timeout "$longest_s" find . -xdev ! -type d -exec rm -f {} + &&
            timeout "$longest_s" find . -xdev -mindepth 1 -depth -type d -exec rmdir {} +
    fi
}

delete() {
    empty
    code=$?
    [ -n "$(ls -A)" ] || return 0
    [ "$code" -le 1 ] || return "$code"
    # Some tools make their folders read-only.
    timeout "$longest_s" find . -xdev -type d ! -perm -700 -exec chmod u+rwx {} \;
    empty && [ -z "$(ls -A)" ]
}

for folder; do
    [ "$(date +%s)" -le "$stop_at" ] || break
    if [ -L "${folder%/*}" ]; then
        echo "1 ${folder%/*} is a link."
    elif [ -L "$folder" ]; then
        [ "$action" = measure ] || rm -f "$folder" 2>/dev/null
        echo 0
    elif [ ! -e "$folder" ]; then
        echo 0
    elif ! is_mine "$folder"; then
        echo "1 $folder belongs to someone else."
    else
        said=$({ cd "$folder" && "$action"; } 2>&1)
        echo "$? $(printf '%s\n' "$said" | tail -n 1 | head -c 300)"
    fi
done
