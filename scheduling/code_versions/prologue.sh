# shellcheck shell=sh disable=SC2154,SC3013,SC3067
# Runs before a job's command, as its owner, on each of its nodes. It unpacks the job's snapshot, if it has one, and
# tells the portal whether the code has changed. It needs only the tools that BusyBox has too.
#
# prologue.py sets these, and then calls `compare` or `unpack_and_compare`:
#   directory    the job's working directory, as it was submitted
#   subfolder    the way to that from the project's top
#   code_url     where the code's checksums and its snapshot are, or nothing if none were recorded
#   largest_code the bytes beyond which a file is not code
#   import_hook  the text of frozen_imports.py
PATH=$PATH:/usr/bin:/bin
export LC_ALL=C
unset CDPATH
work=${GPUPORTAL_CHECKPOINT_DIR%/*}/work

say() { echo "GPU Portal: $1"; }

# call URL SECONDS [FILE_TO_POST] prints the answer. The address is a secret, so it is kept out of `ps` if possible.
call() {
    if command -v curl >/dev/null; then
        echo "url = $1" | curl -q -fsg --connect-timeout 3 -m "$2" -K - -H Content-Type:text/plain ${3:+--data-binary "@$3"}
    elif command -v python3 >/dev/null; then
        URL=$1 timeout "$2" python3 -I -c 'import os, sys, urllib.request as web
body = open(sys.argv[1], "rb").read() if sys.argv[1] else None
sys.stdout.buffer.write(web.urlopen(web.Request(os.environ["URL"], body, {"Content-Type": "text/plain"})).read())' "$3"
    else
        timeout "$2" wget -q -O - --header Content-Type:text/plain ${3:+"--post-file=$3"} "$1"
    fi
}

make_scratch() {
    scratch=$(mktemp -d "$work/.starting-XXXXXX") || return
    trap 'rm -rf "$scratch"' EXIT
    trap 'exit 143' INT TERM USR1 USR2
}

# Prints the top of the project that the folder $1 is in. It fails if this node has no such folder.
top_of() (
    # shellcheck disable=SC2088 # the tilde is text here
    case $1 in "") return 1 ;; "~" | "~/"*) set -- "$HOME${1#"~"}" ;; esac
    cd -P "$1" || return
    [ -z "$subfolder" ] || [ "${PWD%/"$subfolder"}" != "$PWD" ] || return
    printf '%s\n' "${PWD%/"$subfolder"}"
)

### Comparing. scheduling/code_versions/reports.py reads what these print.

changed_files() {
    call "${code_url}checksums/" 5 >"$scratch/checksums" && cd "$(top_of "$PWD" || echo /none)" || return
    timeout 20 sha256sum -c "$scratch/checksums" >"$scratch/compared"
    # Unless it was cut short, each file has its line.
    [ "$(wc -l <"$scratch/compared")" = "$(wc -l <"$scratch/checksums")" ] || return
    echo checksums
    sed -n 's/^\(.*\): FAILED.*/changed  \1/p' "$scratch/compared" | head -n 10000
}

commit_and_edits() {
    ask_git() { timeout 10 git --no-optional-locks -c core.fsmonitor=false -c core.quotePath=false "$@"; }
    commit=$(ask_git rev-parse --verify HEAD) && ! ask_git check-ignore -q . || return
    cd "$(ask_git rev-parse --show-toplevel)" && ask_git diff --name-only HEAD -- >"$scratch/edited" || return
    echo "commit $commit"
    head -n 200 "$scratch/edited" | while IFS= read -r path; do
        # A large file is data, and would take long.
        { [ -f "$path" ] && [ "$(wc -c <"$path")" -le "$largest_code" ] && sha256sum -- "$path"; } ||
            printf 'unread  %s\n' "$path"
    done
}

report() (
    [ "$GPUPORTAL_NODE_RANK" = 0 ] || return
    if [ -n "$code_url" ]; then changed_files; else commit_and_edits; fi >"$scratch/report" &&
        call "${GPUPORTAL_SAVED_URL}code/" 5 "$scratch/report"
)

# Whatever goes wrong here, the job runs.
compare() {
    make_scratch && report
    return 0
} 2>/dev/null

### Snapshots

# Outlasts a restart of the portal.
download() {
    give_up_at=$(($(date +%s) + 120)) has_said=
    until call "${code_url}snapshot/" 60 >"$scratch/snapshot.tar.gz" 2>/dev/null; do
        [ "$(date +%s)" -lt "$give_up_at" ] && [ ! -e "$GPUPORTAL_NOTICE_FILE" ] || return
        [ -n "$has_said" ] || say "The snapshot cannot be fetched from ${code_url%%/api/*}. Trying for 2 minutes."
        has_said=yes
        sleep 2
    done
}

# Gives the copy a link to all else that the original has, such as its data and its folders for outputs.
link_the_rest() {
    find . -type d | while IFS= read -r folder; do
        [ -d "$original/$folder" ] || continue
        for path in "$original/$folder"/* "$original/$folder"/.[!.]*; do
            name=${path##*/}
            case $name in .git | __pycache__) continue ;; esac
            [ ! -e "$path" ] || [ -e "$folder/$name" ] || [ -L "$folder/$name" ] || printf '%s\0' "$path"
        done | (cd "$folder" && xargs -0 -r sh -c 'ln -s "$@" .' ln) || return
    done
}

# Whether the path $1 leads to what the original has at the place $2.
is_originals() { [ -n "$original" ] && [ "$1" -ef "$original/$2" ]; }

# Puts a link to the path $1 at the place $2 in the copy. Folders of one name are joined, and of two files the newer stays.
link_made() {
    [ -e "$1" ] && ! [ "$1" -ef "$2" ] && ! is_originals "$1" "$2" || return 0
    # The parent has put its own in place of the link, as with `rm -rf data; mkdir data`.
    if [ -L "$2" ] && is_originals "$2" "$2"; then rm "$2" || return; fi
    if [ -d "$1" ] && [ -d "$2" ]; then
        if [ -L "$2" ]; then
            earlier=$(readlink -f "$2") && rm "$2" && mkdir "$2" || return
            # shellcheck disable=SC2016 # for the inner shell
            find "$earlier" -mindepth 1 -maxdepth 1 -print0 | xargs -0 -r sh -c 'ln -s "$@" "$0"' "$2" || return
        fi
        for path in "$1"/* "$1"/.[!.]*; do link_made "$path" "$2/${path##*/}" || return; done
    elif [ ! -e "$2" ] || { [ -L "$2" ] && ! [ "$2" -nt "$1" ]; }; then
        # Straight to the file, or a long pipeline would make a longer chain than the kernel follows.
        if [ -L "$1" ]; then ln -sfn "$(readlink -f "$1")" "$2"; else ln -sfn "$1" "$2"; fi
    fi
}

# Gives the copy what its owner's finished parents made in their copies of this project, as one directory would have.
link_what_parents_made() {
    [ -n "${GPUPORTAL_PARENTS-}" ] || return 0
    find . -type d -print0 >"$scratch/folders" || { say "What its parents made is not linked." && return 0; }
    printf '%s\n' "$GPUPORTAL_PARENTS" | while IFS= read -r checkpoints; do
        theirs=${checkpoints%/*}/work
        [ -O "$theirs/code" ] && [ "$(cat "$theirs/python/project" 2>/dev/null)" = "$GPUPORTAL_SUBMITTED_DIR" ] || continue
        # shellcheck disable=SC2016 # for the inner shell
        (cd "$theirs/code" && xargs -0 sh -c 'find "$@" -mindepth 1 -maxdepth 1 ! -name __pycache__ ! -name .git' find) \
            <"$scratch/folders" 2>/dev/null | grep -avxF -f "$theirs/python/unpacked" -f "$scratch/python/unpacked" |
            while IFS= read -r place; do link_made "$theirs/code/${place#./}" "$place" || return; done || return
    done
}

unpack() (
    download || { say "The snapshot was not fetched. A node needs curl, python3 or wget, and a way to the portal." && return 1; }
    cd "$scratch" && tar -xmzf snapshot.tar.gz && mkdir -p "code/$subfolder" rest python || return
    [ -n "$original" ] || cp -RP rest/. code/ || return
    # By these two, a child tells what this job has made. An image without `find` still runs its snapshot.
    (cd code && find .) >python/unpacked 2>/dev/null && printf %s "$GPUPORTAL_SUBMITTED_DIR" >python/project
    (cd code && { [ -z "$original" ] || link_the_rest; } && link_what_parents_made) || return
    printf %s "$import_hook" >python/sitecustomize.py && printf %s "$original" >python/original || return
    # Each appears whole or not at all. Where nodes share the folder, the first one's stays.
    mv python "$work/" 2>/dev/null || [ -d "$work/python" ] || return
    mv code "$work/" 2>/dev/null || [ -d "$work/code" ]
)

unpack_and_compare() {
    make_scratch || return 126
    original=$(top_of "$directory" 2>/dev/null)
    [ -d "$work/code" ] || unpack || { say "The snapshot is not in place, so the command was not run." && return 126; }
    say "It runs from its snapshot, in $work/code. New files and folders are made there."
    cd "$work/code/$subfolder" && report 2>/dev/null
    return 0
}
