# Prometheus alert rules for portd. Each cluster is one scrape job. docs/alerts.md says what to do about each alert.
groups:
  - name: portd-cluster
    rules:
      # The jobs that are clusters, whatever they are called. A job stays one for as long as it has
      # targets, also while none of them answers.
      - record: job:portd_cluster:present
        expr: |
          group by (job) (portd_meta_leader)
          or group by (job) (last_over_time(job:portd_cluster:present[1d])) and on (job) up

      - alert: PortdDown
        expr: max by (job) (up) == 0 and on (job) job:portd_cluster:present
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No member of {{ $labels.job }} is up. Start them again."

      - alert: PortdNoLeader
        expr: max by (job, shard) (portd_shard_leader or label_replace(portd_meta_leader, "shard", "meta", "", "")) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Shard {{ $labels.shard }} has no leader, and takes no writes. Bring back a majority of its members."

      - alert: PortdMemberDown
        # The cluster knows who its members are. Prometheus's list of targets may be out of date.
        expr: max by (job) (portd_members{state="down"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Members down: {{ $value }}. Find them with portd get cluster, and start them again or remove them."

      - alert: PortdMemberNotScraped
        expr: max by (job) (portd_members{state="alive"}) - count by (job) (portd_meta_leader) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Live members that Prometheus does not scrape: {{ $value }}. Check its targets, token and certificate."

      - alert: PortdMemberCutOff
        expr: 2 * (portd_peers_reachable + 1) <= portd_peers + 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} reaches no majority of the members, so requests to it fail. Check its network to their peer ports."

      - alert: PortdPeersUnreachable
        # A member that is down explains one unreachable peer.
        expr: |
          portd_peers - portd_peers_reachable > on (job) group_left max by (job) (portd_members{state="down"})
          and 2 * (portd_peers_reachable + 1) > portd_peers + 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach a member that is alive. Check its network to the peer ports."

      - alert: PortdReplicasShort
        # That is longer than the default --heal-after.
        expr: max by (job, shard) (portd_shard_replicas_short) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} lacks live replicas. Bring back a member, or add one."

      - alert: PortdVersionsDiffer
        # A member without portd_build_info counts as a version of its own.
        expr: count by (job) (group by (job, version) (portd_build_info or on (job, instance) portd_meta_leader)) > 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The members run {{ $value }} versions. Finish the upgrade."

      - alert: PortdControllerFailing
        expr: sum by (job, instance, controller) (rate(portd_controller_failures_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.controller }} controller at {{ $labels.instance }} keeps failing. That member's log has the error."

      - alert: PortdSlowCommits
        expr: |
          1 - rate(portd_commit_duration_seconds_bucket{le="0.1"}[5m]) / ignoring (le) rate(portd_commit_duration_seconds_count[5m]) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the commits at {{ $labels.instance }} take over 100 ms. Look at its disk, and at the network to its peers."

      - alert: PortdOverloaded
        expr: |
          sum by (job, instance) (rate(portd_requests_total{code="overloaded"}[2m])) > 0
          or sum by (job, instance) (rate(portd_batch_ops_total{code="overloaded"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing requests with 429. Send fewer, batch them, or add members."

      - alert: PortdCertificateExpiring
        expr: portd_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The --{{ $labels.flag }} of {{ $labels.instance }} ends in under 14 days. Renew it, and send SIGHUP."

      - alert: PortdCertificateExpiring
        expr: portd_certificate_expiry_timestamp_seconds - time() < 2 * 86400
        labels: {severity: critical}
        annotations:
          summary: "The --{{ $labels.flag }} of {{ $labels.instance }} ends in under 2 days, or has ended. Renew it, and send SIGHUP."

      - alert: PortdReloadFailed
        expr: portd_reload_ok == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not reload its tokens or certificates, and would not start with them. Its log names the file."

  - name: portd-data
    rules:
      - alert: PortdVerifyFailed
        expr: min by (job) (portd_verify_ok) == 0
        labels: {severity: critical}
        annotations:
          summary: "Verify found a difference between replicas. See it with portd get cluster."

      - alert: PortdVerifyIncomplete
        # An incomplete verify is repeated within 5 minutes. A member that is down has its own alert.
        expr: max by (job) (portd_verify_unchecked) > 0 unless max by (job) (portd_members{state="down"}) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "Verify cannot check a replica although every member is up, so that replica may be stuck. See it with portd get cluster."

      - alert: PortdVerifyOverdue
        expr: time() - max by (job) (portd_verify_last_run_timestamp_seconds) > 2 * max by (job) (portd_verify_interval_seconds)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No verify has ended for two of its intervals, so a difference between replicas would go unseen."

      - alert: PortdBackupTooOld
        # The time is 0 until the first backup, which a member saves as it starts.
        expr: time() - portd_backup_last_success_timestamp_seconds > 2 * portd_backup_interval_seconds
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has saved no backup for two of its intervals. Look at its log and its --backup-dir."

      - alert: PortdBackupFailing
        expr: increase(portd_backup_failures_total[15m]) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "Backups keep failing at {{ $labels.instance }}. Its log has the error."

      - alert: PortdNodesNeedSync
        expr: sum by (job) (portd_nodes_needing_sync) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Nodes that grant nothing since a restore: {{ $value }}. Sync them, or run portd cluster resume."

      - alert: PortdNotResumed
        expr: max by (job) (portd_shard_needs_resume) > 0 unless sum by (job) (portd_nodes_needing_sync) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No known node needs a sync since the restore, but a new node still grants nothing. Run portd cluster resume."

      - alert: PortdHistoryFailing
        expr: portd_history_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write its history. Look at its log and its disk."

      - alert: PortdHistoryDamaged
        expr: increase(portd_history_damage_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has found damage in its history. Check its disk, which also holds its replicas."

  # Some of these counters appear with their first count, which increase() does not see. Where a
  # rule has "unless ... offset", it counts the whole of a series that is new on a member which was up.
  - name: portd-leases
    rules:
      - alert: PortdRangeNearlyFull
        expr: max by (job, range) (portd_range_fullest_node_ratio) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "On one node, {{ $value | humanizePercentage }} of the range {{ $labels.range }} is held or cooling. Widen the range, shorten its cooldown, or add nodes."

      - alert: PortdRangeExhausted
        # Scattered blocks exhaust a range that is far from full.
        expr: |
          sum by (job) (increase(portd_requests_total{code="range_exhausted"}[10m])) > 0
          or sum by (job) (increase(portd_batch_ops_total{code="range_exhausted"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Allocates have found no free port. Widen the range, shorten its cooldown, or add nodes."

      - record: job_reason:portd_leases_ended:increase10m
        expr: |
          sum by (job, reason) (
            (portd_leases_ended_total unless portd_leases_ended_total offset 10m) and on (job, instance) up offset 10m == 1
            or increase(portd_leases_ended_total[10m])
          )

      - alert: PortdLeasesExpiring
        expr: |
          sum by (job) (job_reason:portd_leases_ended:increase10m{reason="expired"}) >= 10
          > sum by (job) (job_reason:portd_leases_ended:increase10m) / 10
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the leases that end have expired. Their holders crash, or cannot renew. See whose with portd events --kind lease."

      - alert: PortdTeamNearQuota
        expr: sum by (job, team) (portd_team_ports) / max by (job, team) (portd_team_max_ports > 0) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The team {{ $labels.team }} holds {{ $value | humanizePercentage }} of its maxPorts. Free leases, or raise it."

      - alert: PortdTeamQuotaExceeded
        expr: sum by (job, team) (increase(portd_team_quota_refusals_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The team {{ $labels.team }} has been refused ports by its quota. Free leases, or raise portsPerNode or maxPorts."

  - name: portd-sets
    rules:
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

      - record: job_set_reason:portd_servers_ended:increase10m
        expr: |
          sum by (job, set, reason) (
            (portd_servers_ended_total unless portd_servers_ended_total offset 10m) and on (job, instance) up offset 10m == 1
            or increase(portd_servers_ended_total[10m])
          )

      - alert: PortdServersCrashing
        expr: |
          sum by (job, set) (job_set_reason:portd_servers_ended:increase10m{reason=~"Crashed|OutOfMemory|HealthCheckFailed|StartFailed|StartTimeout"}) >= 3
          > sum by (job, set) (job_set_reason:portd_servers_ended:increase10m) / 20
        labels: {severity: warning}
        annotations:
          summary: "Servers of the set {{ $labels.set }} keep failing. See why with portd events --kind server --set {{ $labels.set }}."

      - alert: PortdRolloutStalled
        expr: max by (job, set) (portd_set_condition{reason="RolloutStalled"})
        labels: {severity: warning}
        annotations:
          summary: "The rollout of {{ $labels.set }} has stalled. See why with portd rollout status {{ $labels.set }}."

      - alert: PortdRolloutRolledBack
        # The set works again, so this ends after an hour.
        expr: max by (job, set) (portd_set_rolled_back) > min by (job, set) (min_over_time(portd_set_rolled_back[1h]))
        labels: {severity: warning}
        annotations:
          summary: "The rollout of {{ $labels.set }} stalled, and was rolled back. Mend the build, and start it again."

      - alert: PortdNodeFailing
        expr: max by (job, set) (portd_set_condition{reason="NodeFailing"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Servers of {{ $labels.set }} keep failing on a node. See which with portd get set {{ $labels.set }}."

      - alert: PortdNodesSilent
        expr: max by (job, set) (portd_set_condition{reason="NodesSilent"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Most nodes of {{ $labels.set }} send no heartbeats, and their servers cannot be claimed. Check the agents' network and tokens."
