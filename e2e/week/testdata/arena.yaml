kind: Set
name: arena
scheduling: Distributed
stopGrace: 10s
strategy: {autoRollback: true}
allocationOverflow:
  labels: {last-round: "true"}
template:
  build: "1.0"
  ports: [{name: game, protocol: UDP}]
  # Eight seconds without an answer: a busy machine does not take that long.
  health:
    udp: {port: game, send: hello}
    initialDelaySeconds: 0
    periodSeconds: 2
    failureThreshold: 4
---
kind: Autoscaler
name: arena
policy:
  type: Buffer
  buffer: {bufferSize: 6, maxReplicas: 100}
sync: {type: OnChange}
---
kind: Service
name: arena
type: LoadBalancer
set: arena
ports: [{port: 7777, protocol: UDP, targetPort: game}]
