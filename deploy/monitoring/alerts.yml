# Prometheus alert rules for portd. Each cluster is one scrape job.
groups:
  - name: portd
    rules:
      - alert: PortdNoLeader
        expr: max by (job, shard) (portd_shard_leader or label_replace(portd_meta_leader, "shard", "meta", "", "")) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Shard {{ $labels.shard }} has no leader, and takes no writes. Bring back a majority of its members."

      - alert: PortdDown
        expr: max by (job) (up) == 0 and on (job) last_over_time(portd_meta_leader[1d])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No member of {{ $labels.job }} is up. Start them again."

      - alert: PortdMemberDown
        # It has been a portd in the last day, whatever its job is called.
        expr: up == 0 and on (job, instance) last_over_time(portd_meta_leader[1d])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The member at {{ $labels.instance }} is down. Start it again, or remove it with portd cluster remove."

      - alert: PortdRangeNearlyFull
        expr: max by (job, range) (portd_range_fullest_node_ratio) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A node holds {{ $value | humanizePercentage }} of the range {{ $labels.range }}. Widen the range, or add nodes."

      - alert: PortdRangeExhausted
        # Cooling ports and scattered blocks exhaust a range that is far from full.
        expr: |
          sum by (job) (rate(portd_requests_total{code="range_exhausted"}[2m])) > 0
          or sum by (job) (rate(portd_batch_ops_total{code="range_exhausted"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Allocates keep finding no free port. Widen the range, shorten its cooldown, or add nodes."

      - alert: PortdSlowCommits
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(portd_commit_duration_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One commit in 100 at {{ $labels.instance }} takes over 100 ms. Look at its disk, and at the network to its peers."

      - alert: PortdOverloaded
        expr: |
          sum by (job, instance) (rate(portd_requests_total{code="overloaded"}[2m])) > 0
          or sum by (job, instance) (rate(portd_batch_ops_total{code="overloaded"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing requests with 429. Send fewer, batch them, or add members."

      - alert: PortdControllerFailing
        expr: sum by (job, instance, controller) (rate(portd_controller_failures_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.controller }} controller at {{ $labels.instance }} keeps failing. That member's log has the error."

      - alert: PortdSetShortOfReadyServers
        # Fewer than half of the servers that no match has are Ready, or none is.
        expr: |
          (
            2 * max by (job, set) (portd_servers{state="Ready"})
              < max by (job, set) (portd_set_replicas) - sum by (job, set) (portd_servers{state=~"Allocated|Reserved"})
            or max by (job, set) (portd_servers{state="Ready"}) == 0
          )
          and max by (job, set) (portd_set_replicas) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The set {{ $labels.set }} is short of Ready servers. See why with portd get set {{ $labels.set }}."
