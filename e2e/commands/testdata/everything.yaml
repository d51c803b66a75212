- {kind: Range, name: voice, ports: "20000-20009,21000", cooldown: 30s}
- {kind: Range, name: "007", ports: 9}
- kind: Node
  name: n1
  address: 10.0.0.1
  capacity: 50
  resources: {cpu: 4, memory: 8Gi}
  reserved: 22
  heartbeatTTL: 1h
  labels: {zone: a, "<<": "=", "no": "null", build: "1.10", at: "12:30", empty: "", odd: " a: #b \\ 😀 \u202e\U000e0001"}
- {kind: Node, name: kept-free, ready: false, cordoned: true, draining: true, capacity: 0, sets: {}, ranges: {default: 8001-8009}}
# In name order, the picks would take the numbers that the last placement and the service name.
- {kind: Placement, name: a-pick, ttl: 1h, ports: [{name: game, protocol: TCPUDP}, {portPolicy: Passthrough, range: voice, count: 2, align: 2}]}
- {kind: Placement, name: pending, overflow: true, nodeSelector: {zone: b}, scheduling: Distributed, ports: [{}, {portPolicy: None, containerPort: 1}]}
- {kind: Placement, name: z-static, ports: [{hostPort: 7000}]}
- {kind: Service, name: named, ports: [{port: 80, nodePort: 7001}]}
- {kind: Service, name: picked, type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 53, protocol: UDP}], loadBalancerSourceRanges: [10.0.0.0/8]}
- {kind: Service, name: lobby, type: LoadBalancer, set: lobby, ports: [{port: 7777, protocol: UDP, targetPort: game}], annotations: {text: "  two\n\tlines \r\n\u0085\x7f\0\n"}}
- kind: Set
  name: lobby
  namespace: prod
  replicas: 2
  stopGrace: 0s
  strategy: {}
  priorities: [{type: Counter, key: rooms}]
  template:
    build: "1.10"
    env: {MODE: "on"}
    resources: {requests: {cpu: 500m}}
    health: {}
    ports: [{name: game, protocol: UDP}]
    players: {initialCapacity: 0}
    counters: {rooms: {capacity: 9223372036854775807}}
    lists: {players: {values: ["1", "true"]}}
- {kind: Set, name: bare, replicas: 0, template: {ports: []}}
- {kind: Autoscaler, name: lobby, policy: {type: Buffer, buffer: {bufferSize: 20%, minReplicas: 2, maxReplicas: 2}}}
- kind: Autoscaler
  name: later
  scaleDownDelay: 1m
  policy:
    type: Chain
    chain:
      - {type: Schedule, schedule: {between: {start: 2040-01-02T15:00:00+01:00}, activePeriod: {startCron: "0 * * * *", duration: 1h}, policy: {type: Counter, counter: {key: rooms, bufferSize: 5, maxCapacity: 10}}}}
      - {type: Buffer, buffer: {bufferSize: 1, maxReplicas: 2}}
- {kind: Team, name: ci, ranges: [voice], names: [ci-*, "later"], portsPerNode: 0}
