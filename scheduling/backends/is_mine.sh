# shellcheck shell=sh
# Whether a folder is this user's. Storage that maps owners shows their files as someone else's, so a new file
# beside the folder tells how theirs look. Not one inside it, which the folder's owner could swap.
is_mine() (
    [ ! -L "$1" ] || exit
    [ ! -O "$1" ] || exit 0
    sample=$(mktemp "${1%/*}/.gpuportal-XXXXXX" 2>/dev/null) || exit
    owner=$(stat -c %u "$sample")
    rm -f "$sample"
    [ "$owner" ] && [ "$owner" = "$(stat -c %u "$1")" ]
)
