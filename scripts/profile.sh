#!/usr/bin/env bash
# Renews cmd/portd/default.pgo, from one member and from three, under single
# requests, under batches and under claims. It needs curl and jq, and uses the ports 4780 to 4787.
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

# post reads lines of PATH BODY, and sends them to the first member from 256 connections.
post() {
	awk '{ printf "%surl=127.0.0.1:4780/v1/%s\ndata=%s\noutput=/dev/null\nfail\n", (NR > 1 ? "next\n" : ""), $1, $2 }' |
		curl --no-progress-meter --parallel --parallel-immediate --parallel-max 256 -K -
}

# match_servers reports every server as Ready, and then claims them.
match_servers() {
	"$portd" get servers arena --addr 127.0.0.1:4780 --json |
		jq -r '.items[] | "sets/arena/servers/\(.name) \({state: "Ready", ifVersion: .version})"' | post
	seq -f 'claim {"sets":["arena"],"id":"auto/%026g"}' 10000 | post
}

record_claims() {
	curl -fsS -X PUT -d '{"address":"10.0.0.1","capacity":20}' 'http://127.0.0.1:4780/v1/nodes/game-[1-500]' >/dev/null
	curl -fsS -X PUT -o /dev/null http://127.0.0.1:4780/v1/sets/arena \
		-d '{"replicas":10000,"limits":{"maxInFlight":10000},"template":{"ports":[{"name":"game","protocol":"UDP"}]}}'
	until curl -fsS http://127.0.0.1:4780/v1/sets/arena | jq -e '.status.startingReplicas == 10000' >/dev/null; do sleep 0.1; done
	curl -fsS -o "$work/claims.pprof" "http://127.0.0.1:4780/debug/pprof/profile?seconds=12" &
	while kill -0 $! 2>/dev/null; do match_servers; done
	wait $!
}

serve 4780
record one 127.0.0.1:4780
record batches 127.0.0.1:4780 --connections 16 --batch 100
record_claims
for port in 4782 4784 4786; do
	serve $port --bootstrap-expect 3 --join 127.0.0.1:4783,127.0.0.1:4785,127.0.0.1:4787
done
record three 127.0.0.1:4782,127.0.0.1:4784,127.0.0.1:4786

"$go" tool pprof -proto -output cmd/portd/default.pgo "$portd" "$work"/*.pprof
