#!/bin/sh
# Runs three members on this machine until Ctrl-C. Arguments go to each portd serve.
set -eu
portd=${PORTD:-bin/portd}
data=${DATA:-portd-cluster}
first=${FIRST_PORT:-4770}

peers=127.0.0.1:$((first + 1)),127.0.0.1:$((first + 3)),127.0.0.1:$((first + 5))
pids=
trap 'kill $pids 2>/dev/null || true; wait; exit' INT TERM

port=$first
for name in a b c; do
	"$portd" serve --name "$name" --data-dir "$data/$name" --listen "127.0.0.1:$port" \
		--bootstrap-expect 3 --join "$peers" "$@" &
	echo "member $name: 127.0.0.1:$port, process $!"
	pids="$pids $!"
	port=$((port + 2))
done

# The others carry on when one is killed, which is the point of trying it.
status=0
for pid in $pids; do
	wait "$pid" || status=$?
done
exit "$status"
