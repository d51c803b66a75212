# examples/agones.yaml in the shape that kubectl get -o yaml gives it.
apiVersion: v1
items:
- apiVersion: agones.dev/v1
  kind: Fleet
  metadata:
    annotations:
      agones.dev/sdk-version: 1.44.0
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"agones.dev/v1","kind":"Fleet"}
    creationTimestamp: "2026-03-04T05:06:07Z"
    generation: 3
    managedFields:
    - fieldsV1:
        f:spec:
          .: {}
      manager: kubectl
    name: arena
    namespace: default
    resourceVersion: "4711"
    uid: 00000000-0000-4000-8000-000000000001
  spec:
    priorities:
    - key: rooms
      order: Ascending
      type: Counter
    replicas: 2
    scheduling: Packed
    strategy:
      rollingUpdate:
        maxSurge: 25%
        maxUnavailable: 25%
      type: RollingUpdate
    template:
      metadata:
        creationTimestamp: null
        labels:
          build: "1.10"
      spec:
        counters:
          rooms:
            capacity: 10
            count: 0
        health: {}
        lists:
          players:
            capacity: 1000
            values: []
        ports:
        - containerPort: 7654
          name: game
        sdkServer: {}
        template:
          metadata:
            creationTimestamp: null
          spec:
            containers:
            - image: registry.example/arena:1.10
              name: arena
              resources: {}
  status:
    allocatedReplicas: 0
    players: null
    replicas: 2
- apiVersion: autoscaling.agones.dev/v1
  kind: FleetAutoscaler
  metadata:
    name: arena-scaler
    namespace: default
  spec:
    fleetName: arena
    policy:
      schedule:
        activePeriod:
          duration: ""
          startCron: ""
          timezone: ""
        between:
          end: null
          start: "2040-01-02T15:00:00Z"
        policy:
          buffer:
            bufferSize: 20%
            maxReplicas: 50
            minReplicas: 2
          type: Buffer
      type: Schedule
    sync:
      fixedInterval:
        seconds: 30
      type: FixedInterval
  status:
    ableToScale: true
    lastScaleTime: null
- apiVersion: v1
  kind: Service
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"v1","kind":"Service"}
    finalizers:
    - service.kubernetes.io/load-balancer-cleanup
    labels:
      app: voice
    name: voice
    namespace: media
  spec:
    allocateLoadBalancerNodePorts: true
    clusterIP: 10.96.0.17
    clusterIPs:
    - 10.96.0.17
    externalTrafficPolicy: Cluster
    internalTrafficPolicy: Cluster
    ipFamilies:
    - IPv4
    ipFamilyPolicy: SingleStack
    ports:
    - name: rtp
      port: 5004
      protocol: UDP
      targetPort: 5004
    - name: signal
      nodePort: 30443
      port: 443
      protocol: TCP
      targetPort: https
    selector:
      app: voice
    sessionAffinity: None
    type: LoadBalancer
  status:
    loadBalancer:
      ingress:
      - ip: 203.0.113.7
kind: List
metadata:
  resourceVersion: ""
