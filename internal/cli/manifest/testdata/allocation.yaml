# A GameServerAllocation with all that portd takes from it.
apiVersion: allocation.agones.dev/v1
kind: GameServerAllocation
metadata:
  generateName: match-
  namespace: prod
spec:
  selectors:
    - matchLabels:
        agones.dev/fleet: arena
      gameServerState: Allocated
      counters:
        rooms:
          minAvailable: 1
      lists:
        players:
          containsValue: host
    - matchExpressions:
        - key: tier
          operator: In
          values: [gold, silver]
  scheduling: Distributed
  priorities:
    - type: Counter
      key: rooms
      order: Descending
  metadata:
    labels:
      mode: duel
    annotations:
      map: old harbour
  counters:
    rooms:
      action: Increment
      amount: 2
  lists:
    players:
      addValues: [guest]
      capacity: 8
