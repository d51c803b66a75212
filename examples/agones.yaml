# Documents of Agones and Kubernetes, which portd apply reads as they are.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena
spec:
  replicas: 2
  priorities:
    - {type: Counter, key: rooms}
  template:
    metadata:
      labels:
        build: "1.10"
    spec:
      ports:
        - name: game
          containerPort: 7654
      counters:
        rooms:
          capacity: 10
      lists:
        players:
          capacity:
      template:
        spec:
          containers:
            - name: arena
              image: registry.example/arena:1.10
---
apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata:
  name: arena-scaler
spec:
  fleetName: arena
  policy:
    type: Schedule
    schedule:
      between:
        start: "2040-01-02T15:00:00Z"
      policy:
        type: Buffer
        buffer:
          bufferSize: 20%
          minReplicas: 2
          maxReplicas: 50
---
apiVersion: v1
kind: Service
metadata:
  name: voice
  labels:
    app: voice
spec:
  type: LoadBalancer
  selector:
    app: voice
  ports:
    - name: rtp
      protocol: UDP
      port: 5004
    - name: signal
      port: 443
      targetPort: https
      nodePort: 30443
