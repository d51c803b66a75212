#!/usr/bin/env bash
# Renews cmd/portd/default.pgo, from one member and from three, under single
# requests and under batches. It uses the ports 4780 to 4787.
set -euo pipefail
cd "$(dirname "$0")/.."
go=${GO:-go} portd=bin/portd-to-profile
work=$(mktemp -d -p /var/tmp)
members=()
trap 'kill "${members[@]}"; wait; rm -rf "$work" "$portd"' EXIT
unset "${!PORTD_@}"

# Without -trimpath the profile would name this machine's directories.
CGO_ENABLED=0 "$go" build -trimpath -pgo=off -o "$portd" ./cmd/portd

serve() {
	"$portd" serve --data-dir "$work/$1" --listen "127.0.0.1:$1" --name "m$1" --log-level error "${@:2}" &
	members+=($!)
}

# record NAME ADDRESSES FLAGS... profiles the first of the addresses.
record() {
	for address in ${2//,/ }; do
		curl -fs --retry 30 --retry-delay 1 --retry-all-errors -o /dev/null "http://$address/readyz"
	done
	"$portd" bench --addr "$2" --duration 12s "${@:3}" &
	curl -fsS -o "$work/$1.pprof" "http://${2%%,*}/debug/pprof/profile?seconds=12"
	wait $!
}

serve 4780
record one 127.0.0.1:4780
record batches 127.0.0.1:4780 --connections 16 --batch 100
for port in 4782 4784 4786; do
	serve $port --bootstrap-expect 3 --join 127.0.0.1:4783,127.0.0.1:4785,127.0.0.1:4787
done
record three 127.0.0.1:4782,127.0.0.1:4784,127.0.0.1:4786

"$go" tool pprof -proto -output cmd/portd/default.pgo "$portd" "$work"/*.pprof
