#!/usr/bin/env bash
# A provider for portd balancer that keeps one file for each service, as a load
# balancer that reloads a directory would want. Put your cloud's commands in
# place of the two that write and remove it. It needs jq.
#
#   portd balancer --provider exec --dir /var/lib/portd-balancer -- examples/balancer.sh /etc/my-balancer 203.0.113.7
set -euo pipefail
dir=$1 ip=$2 call=$3

service=$(cat)
# A name is safe in a path. Annotations and labels can hold any text.
file=$dir/$(jq -r .name <<<"$service")

case $call in
ensure | update)
	# One line for each port and backend: PROTOCOL PORT ADDRESS BACKEND-PORT
	jq -r '.status.backends[] | .address as $address | .ports[]
		| "\(.protocol) \(.servicePort) \($address) \(.port)"' <<<"$service" >"$file~"
	mv "$file~" "$file"
	jq -cn --arg ip "$ip" '{ingress: [{ip: $ip}]}'
	;;
delete)
	# Any call may be a repeat, so a balancer that is not there is no failure.
	rm -f "$file" "$file~"
	;;
*)
	echo "unknown call: $call" >&2
	exit 2
	;;
esac
