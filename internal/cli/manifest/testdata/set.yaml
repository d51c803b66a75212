# What fleet.yaml becomes.
kind: Set
name: arena
stopGrace: 90s
strategy:
  type: RollingUpdate
  rollingUpdate: {maxSurge: 2, maxUnavailable: 10%}
allocationOverflow:
  labels: {last: true}
template:
  annotations: {owner: team one}
  ports: [{name: game, protocol: UDP, containerPort: 7654}]
  health: {periodSeconds: 10}
  image: registry.example:5000/arena:1.10
  build: 1.10
  env:
    TICK: 128
    MOTD: 128 ticks for $5, $(OTHER)
    EMPTY: ""
  resources:
    requests: {cpu: "0.5", memory: 512Mi}
    limits: {cpu: 1, memory: 512Mi}
