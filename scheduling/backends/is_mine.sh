# shellcheck shell=sh
# Whether a folder is this user's. Storage that maps owners shows their files as someone else's, so a new file
# tells how theirs look. It is looked at while open, since whoever does own the folder could swap it.
is_mine() (
    [ ! -L "$1" ] || exit
    [ ! -O "$1" ] || exit 0
    sample=$(mktemp -u "$1/.gpuportal-XXXXXX") || exit
    shown=$(set -C && stat -L -c %u /proc/self/fd/3 3>"$sample")
    rm -f "$sample"
    [ "$shown" ] && [ "$shown" = "$(stat -c %u "$1")" ]
) 2>/dev/null
