# A Fleet with all that portd takes from it, and some parts that it leaves out.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena
spec:
  strategy:
    rollingUpdate:
      maxSurge: 2
      maxUnavailable: 10%
  allocationOverflow:
    labels:
      last: "true"
  template:
    metadata:
      annotations:
        owner: team one
    spec:
      container: game
      health:
        periodSeconds: 10
        initialDelaySeconds: 0
      ports:
        - name: game
          containerPort: 7654
      template:
        spec:
          terminationGracePeriodSeconds: 90
          nodeSelector:
            pool: games
          containers:
            - name: logger
              image: logger:3
              args: [--quiet]
            - name: game
              image: registry.example:5000/arena:1.10
              args: [--fast]
              env:
                - name: TICK
                  value: "128"
                - name: MOTD
                  value: $(TICK) ticks for $$5, $(OTHER)
                - name: EMPTY
                - name: KEY
                  valueFrom:
                    secretKeyRef: {name: arena, key: key}
                - name: URL
                  value: https://$(KEY)@stats.example
              resources:
                requests:
                  cpu: 0.5
                  ephemeral-storage: 1Gi
                limits:
                  cpu: 1
                  memory: 512Mi
