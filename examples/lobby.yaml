# A set for ./gameserver. It has no replicas, so that to apply it again leaves
# that number to the autoscaler.
kind: Set
name: lobby
template:
  ports:
    - {name: game, protocol: UDP}
  lists:
    players: {capacity: 4}
---
# Three servers are kept Ready beyond those that matches have.
kind: Autoscaler
name: lobby
policy:
  type: Buffer
  buffer: {bufferSize: 3, maxReplicas: 20}
sync:
  fixedInterval: {seconds: 2}
