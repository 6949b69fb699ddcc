# A throwaway PostgreSQL and Redis on loopback. Source this, then:
#   start_servers DIR [POSTGRES_OPTIONS]   exports DATABASE_URL and REDIS_URL
#   stop_servers

free_port() {
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# PostgreSQL refuses to run as root.
as_database_user() {
    if ((EUID == 0)); then (cd / && runuser -u postgres -- "$@"); else "$@"; fi
}

start_servers() {
    local postgres_port redis_port
    postgres_bin=$(find /usr/lib/postgresql -maxdepth 2 -name bin | sort -V | tail -n 1)
    postgres_dir=$1/postgres
    postgres_port=$(free_port)
    mkdir "$postgres_dir"
    if ((EUID == 0)); then chown postgres "$postgres_dir"; fi
    as_database_user "$postgres_bin/initdb" -D "$postgres_dir" -U portal --auth trust -E UTF8 --no-sync >/dev/null
    as_database_user "$postgres_bin/pg_ctl" start -s -D "$postgres_dir" -l "$postgres_dir/log" \
        -o "-p $postgres_port -k $postgres_dir -c listen_addresses=127.0.0.1 -c fsync=off ${2-}"

    redis_port=$(free_port)
    redis-server --bind 127.0.0.1 --port "$redis_port" --dir "$1" --save "" >"$1/redis.log" &
    redis_pid=$!

    export DATABASE_URL=postgres://portal@127.0.0.1:$postgres_port/postgres
    export REDIS_URL=redis://127.0.0.1:$redis_port/0
}

stop_servers() {
    if [[ ${redis_pid-} ]]; then kill "$redis_pid"; fi
    if [[ ${postgres_dir-} ]]; then as_database_user "$postgres_bin/pg_ctl" stop -s -D "$postgres_dir" -m immediate; fi
}
