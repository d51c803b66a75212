# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a shard without a leader, but not an election
    interval: 1m
    input_series:
      - {series: 'portd_shard_leader{job="p", instance="a", shard="0"}', values: 1 0x10}
      - {series: 'portd_shard_leader{job="p", instance="b", shard="0"}', values: 0 0 1x9}
      - {series: 'portd_shard_leader{job="p", instance="a", shard="1"}', values: 1 0x10}
      - {series: 'portd_meta_leader{job="p", instance="a"}', values: 1 0x10}
    promql_expr_test:
      - expr: count by (shard) (ALERTS{alertname="PortdNoLeader", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{shard="1"}', value: 1}, {labels: '{shard="meta"}', value: 1}]

  - name: a member that is cut off from its peers for 6 minutes
    interval: 1m
    input_series:
      - {series: 'portd_peers{job="p", instance="a"}', values: 2x12}
      - {series: 'portd_peers{job="p", instance="c"}', values: 2x12}
      - {series: 'portd_peers_reachable{job="p", instance="a"}', values: 2 1x6 2x4}
      - {series: 'portd_peers_reachable{job="p", instance="c"}', values: 2 0x6 2x4}
      - {series: 'portd_members{job="p", instance="a", state="down"}', values: 0 1x6 0x4}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{alertname="PortdMemberCutOff", instance="c"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="PortdMemberCutOff"}', value: 1}
          - {labels: '{alertname="PortdMemberDown"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: []

  - name: a broken link between two members that both reach the leader, but not a cluster of one
    interval: 1m
    input_series:
      - {series: 'portd_peers{job="p", instance="a"}', values: 2x9}
      - {series: 'portd_peers{job="p", instance="b"}', values: 2x9}
      - {series: 'portd_peers_reachable{job="p", instance="a"}', values: 2x9}
      - {series: 'portd_peers_reachable{job="p", instance="b"}', values: 1x9}
      - {series: 'portd_members{job="p", instance="a", state="down"}', values: 0x9}
      - {series: 'portd_peers{job="q", instance="x"}', values: 0x9}
      - {series: 'portd_peers_reachable{job="q", instance="x"}', values: 0x9}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="PortdPeersUnreachable", instance="b"}', value: 1}]

  - name: a member that is down and then removed, while it stays a target
    interval: 1m
    input_series:
      - {series: 'up{job="p", instance="a"}', values: 1x40}
      - {series: 'up{job="p", instance="b"}', values: 1 0x39}
      - {series: 'portd_meta_leader{job="p", instance="a"}', values: 1x40}
      - {series: 'portd_meta_leader{job="p", instance="b"}', values: 0 stale}
      - {series: 'portd_members{job="p", instance="a", state="alive"}', values: 2 1x39}
      - {series: 'portd_members{job="p", instance="a", state="down"}', values: 0 1x9 0x29}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="PortdMemberDown"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: []

  - name: a live member that is not scraped
    interval: 1m
    input_series:
      - {series: 'portd_meta_leader{job="p", instance="a"}', values: 1x12}
      - {series: 'portd_members{job="p", instance="a", state="alive"}', values: 2x12}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples: [{labels: '{alertname="PortdMemberNotScraped"}', value: 1}]

  - name: a shard that stays short, but not one that is healed
    interval: 1m
    input_series:
      - {series: 'portd_shard_replicas_short{job="p", shard="0"}', values: 1x20}
      - {series: 'portd_shard_replicas_short{job="p", shard="1"}', values: 1x11 0x8}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples: []
      - expr: count by (alertname, shard) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{alertname="PortdReplicasShort", shard="0"}', value: 1}]

  - name: an upgrade that is left half done, also from a version without the metric
    interval: 1m
    input_series:
      - {series: 'portd_build_info{job="p", instance="a", version="v2"}', values: 1x62}
      - {series: 'portd_build_info{job="p", instance="b", version="v3"}', values: 1x62}
      - {series: 'portd_build_info{job="q", instance="a", version="v2"}', values: 1x62}
      - {series: 'portd_meta_leader{job="q", instance="b"}', values: 1x62}
      - {series: 'portd_build_info{job="done", instance="a", version="v2"}', values: 1x62}
      - {series: 'portd_meta_leader{job="done", instance="a"}', values: 1x62}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 59m
        exp_samples: []
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 61m
        exp_samples:
          - {labels: '{alertname="PortdVersionsDiffer", job="p"}', value: 1}
          - {labels: '{alertname="PortdVersionsDiffer", job="q"}', value: 1}

  - name: a controller that keeps failing, but not one that failed in an election
    interval: 1m
    input_series:
      - {series: 'portd_controller_failures_total{job="p", instance="a", controller="scheduler"}', values: 0+12x10}
      - {series: 'portd_controller_failures_total{job="p", instance="a", controller="sets"}', values: 0 3x9}
    promql_expr_test:
      - expr: count by (controller) (ALERTS{alertname="PortdControllerFailing", alertstate="firing"})
        eval_time: 8m
        exp_samples: [{labels: '{controller="scheduler"}', value: 1}]

  - name: 3% of commits at over 100 ms, but not 3% at 65 ms
    interval: 1m
    input_series:
      - {series: 'portd_commit_duration_seconds_bucket{job="p", instance="slow", le="0.1"}', values: 0+97x20}
      - {series: 'portd_commit_duration_seconds_count{job="p", instance="slow"}', values: 0+100x20}
      - {series: 'portd_commit_duration_seconds_bucket{job="p", instance="fine", le="0.064"}', values: 0+97x20}
      - {series: 'portd_commit_duration_seconds_bucket{job="p", instance="fine", le="0.1"}', values: 0+100x20}
      - {series: 'portd_commit_duration_seconds_bucket{job="p", instance="fine", le="0.128"}', values: 0+100x20}
      - {series: 'portd_commit_duration_seconds_bucket{job="p", instance="fine", le="+Inf"}', values: 0+100x20}
      - {series: 'portd_commit_duration_seconds_count{job="p", instance="fine"}', values: 0+100x20}
      - {series: 'portd_commit_duration_seconds_bucket{job="p", instance="idle", le="0.1"}', values: 5x20}
      - {series: 'portd_commit_duration_seconds_count{job="p", instance="idle"}', values: 9x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: [{labels: '{alertname="PortdSlowCommits", instance="slow"}', value: 1}]

  - name: overload that lasts, but not one burst
    interval: 1m
    input_series:
      - {series: 'portd_requests_total{job="p", instance="a", op="batch", code="overloaded"}', values: 0+60x20}
      - {series: 'portd_requests_total{job="p", instance="b", op="batch", code="overloaded"}', values: 0x12 500x7}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: [{labels: '{alertname="PortdOverloaded", instance="a"}', value: 1}]

  - name: refusals inside batches that succeed
    interval: 1m
    input_series:
      - {series: 'portd_requests_total{job="p", instance="a", op="batch", code="ok"}', values: 0+60x10}
      - {series: 'portd_batch_ops_total{job="p", instance="a", op="allocate", code="range_exhausted"}', values: 0+60x10}
      - {series: 'portd_batch_ops_total{job="p", instance="a", op="free", code="overloaded"}', values: 0+60x10}
      - {series: 'portd_batch_ops_total{job="q", instance="b", op="allocate", code="port_conflict"}', values: 0+60x10}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="PortdRangeExhausted", job="p"}', value: 1}
          - {labels: '{alertname="PortdOverloaded", job="p"}', value: 1}

  - name: certificates with 15 days, 13 days and one day left
    interval: 1m
    input_series:
      - {series: 'portd_certificate_expiry_timestamp_seconds{job="p", flag="cluster-cert"}', values: 1296000x2}
      - {series: 'portd_certificate_expiry_timestamp_seconds{job="p", flag="tls-cert"}', values: 1123200x2}
      - {series: 'portd_certificate_expiry_timestamp_seconds{job="p", flag="allocator-client-ca"}', values: 86400x2}
    promql_expr_test:
      - expr: count by (alertname, flag, severity) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="PortdCertificateExpiring", flag="tls-cert", severity="warning"}', value: 1}
          - {labels: '{alertname="PortdCertificateExpiring", flag="allocator-client-ca", severity="warning"}', value: 1}
          - {labels: '{alertname="PortdCertificateExpiring", flag="allocator-client-ca", severity="critical"}', value: 1}

  - name: a failed reload, a difference between replicas and a failing history, each until it is mended
    interval: 1m
    input_series:
      - {series: 'portd_reload_ok{job="p"}', values: 1 0x7 1}
      - {series: 'portd_verify_ok{job="p"}', values: 1 0x7 1}
      - {series: 'portd_history_ok{job="p"}', values: 1 0x7 1}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: [{labels: '{alertname="PortdVerifyFailed"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="PortdVerifyFailed"}', value: 1}
          - {labels: '{alertname="PortdReloadFailed"}', value: 1}
          - {labels: '{alertname="PortdHistoryFailing"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []

  - name: a replica that verify cannot check, but not one whose member is down
    interval: 1m
    input_series:
      - {series: 'portd_verify_unchecked{job="stuck"}', values: 1x25}
      - {series: 'portd_members{job="stuck", state="down"}', values: 0x25}
      - {series: 'portd_verify_unchecked{job="down"}', values: 1x25}
      - {series: 'portd_members{job="down", state="down"}', values: 1x25}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing", alertname="PortdVerifyIncomplete"})
        eval_time: 21m
        exp_samples: [{labels: '{alertname="PortdVerifyIncomplete", job="stuck"}', value: 1}]

  - name: a verify that has stopped running, but not one that is turned off
    interval: 1m
    input_series:
      - {series: 'portd_verify_last_run_timestamp_seconds{job="stopped"}', values: 0x30}
      - {series: 'portd_verify_interval_seconds{job="stopped"}', values: 300x30}
      - {series: 'portd_verify_last_run_timestamp_seconds{job="running"}', values: 0+60x30}
      - {series: 'portd_verify_interval_seconds{job="running"}', values: 300x30}
      - {series: 'portd_verify_last_run_timestamp_seconds{job="off"}', values: 0x30}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing", alertname="PortdVerifyOverdue"})
        eval_time: 24m
        exp_samples: []
      - expr: count by (alertname, job) (ALERTS{alertstate="firing", alertname="PortdVerifyOverdue"})
        eval_time: 27m
        exp_samples: [{labels: '{alertname="PortdVerifyOverdue", job="stopped"}', value: 1}]

  - name: damage in a history
    interval: 1m
    input_series:
      - {series: 'portd_history_damage_total{job="p", instance="a"}', values: 0 1x4}
      - {series: 'portd_history_damage_total{job="p", instance="b"}', values: 0x5}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="PortdHistoryDamaged", instance="a"}', value: 1}]

  - name: backups that stop or keep failing, but not one failure
    interval: 1m
    input_series:
      - {series: 'portd_backup_last_success_timestamp_seconds{job="p", instance="stopped"}', values: 60x50}
      - {series: 'portd_backup_interval_seconds{job="p", instance="stopped"}', values: 600x50}
      - {series: 'portd_backup_failures_total{job="p", instance="stopped"}', values: 0x50}
      - {series: 'portd_backup_last_success_timestamp_seconds{job="p", instance="failing"}', values: 0+60x50}
      - {series: 'portd_backup_interval_seconds{job="p", instance="failing"}', values: 600x50}
      - {series: 'portd_backup_failures_total{job="p", instance="failing"}', values: 0+1x50}
      - {series: 'portd_backup_last_success_timestamp_seconds{job="p", instance="fine"}', values: 0+60x50}
      - {series: 'portd_backup_interval_seconds{job="p", instance="fine"}', values: 600x50}
      - {series: 'portd_backup_failures_total{job="p", instance="fine"}', values: 0 1x49}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="PortdBackupTooOld", instance="stopped"}', value: 1}
          - {labels: '{alertname="PortdBackupFailing", instance="failing"}', value: 1}

  - name: a restored cluster, until its last node has synced
    interval: 1m
    input_series:
      - {series: 'portd_nodes_needing_sync{job="p", shard="0"}', values: 3 0x9}
      - {series: 'portd_nodes_needing_sync{job="p", shard="1"}', values: 2x7 0x2}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="PortdNodesNeedSync"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: []

  - name: a restored cluster that knows no node which needs a sync, until it is resumed
    interval: 1m
    input_series:
      - {series: 'portd_nodes_needing_sync{job="p", shard="0"}', values: 0x9}
      - {series: 'portd_shard_needs_resume{job="p", shard="0"}', values: 1x7 0x2}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="PortdNotResumed"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: []

  - name: a range that is nearly full on one node
    interval: 1m
    input_series:
      - {series: 'portd_range_fullest_node_ratio{job="p", shard="0", range="voice"}', values: 0.95x10}
      - {series: 'portd_range_fullest_node_ratio{job="p", shard="1", range="voice"}', values: 0.1x10}
      - {series: 'portd_range_fullest_node_ratio{job="p", shard="0", range="default"}', values: 0.9x10}
    alert_rule_test:
      - alertname: PortdRangeNearlyFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: p, range: voice, severity: warning}
            exp_annotations: {summary: "On one node, 95% of the range voice is held or cooling. Widen the range, shorten its cooldown, or add nodes."}

  - name: a range that its cooldown exhausts, with 105 allocates refused at once
    interval: 1m
    input_series:
      - {series: 'portd_ports_used{job="p", shard="0", range="voice"}', values: 0x20}
      - {series: 'portd_range_fullest_node_ratio{job="p", shard="0", range="voice"}', values: 0 1x6 0x12}
      - {series: 'portd_requests_total{job="p", op="allocate", code="range_exhausted"}', values: 0 105x19}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: [{labels: '{alertname="PortdRangeExhausted"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="PortdRangeExhausted"}', value: 1}
          - {labels: '{alertname="PortdRangeNearlyFull"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: []

  - name: leases that expire together, but not a few, or a small share, or those from before the first scrape
    interval: 1m
    input_series:
      - {series: 'up{job="p"}', values: 1x30}
      - {series: 'portd_leases_ended_total{job="p", reason="expired"}', values: _x12 50x17}
      - {series: 'portd_leases_ended_total{job="few", reason="expired"}', values: 0x12 5x17}
      - {series: 'portd_leases_ended_total{job="busy", reason="expired"}', values: 0+5x30}
      - {series: 'portd_leases_ended_total{job="busy", reason="freed"}', values: 0+1000x30}
      - {series: 'up{job="new"}', values: _x12 1x17}
      - {series: 'portd_leases_ended_total{job="new", reason="expired"}', values: _x12 50x17}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: [{labels: '{alertname="PortdLeasesExpiring", job="p"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 24m
        exp_samples: []

  - name: a team near its quota, and one that is refused
    interval: 1m
    input_series:
      - {series: 'portd_team_ports{job="p", team="ci"}', values: 95x20 0x9}
      - {series: 'portd_team_max_ports{job="p", team="ci"}', values: 100x30}
      - {series: 'portd_team_ports{job="p", team="voice"}', values: 50x30}
      - {series: 'portd_team_max_ports{job="p", team="voice"}', values: 100x30}
      - {series: 'portd_team_quota_refusals_total{job="p", team="voice"}', values: 0x12 150x17}
    promql_expr_test:
      - expr: count by (alertname, team) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="PortdTeamNearQuota", team="ci"}', value: 1}
          - {labels: '{alertname="PortdTeamQuotaExceeded", team="voice"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 24m
        exp_samples: []

  - name: sets that cannot start or are used up, but not one that is busy or off
    interval: 1m
    input_series:
      - {series: 'portd_set_replicas{job="p", set="stuck"}', values: 10x10}
      - {series: 'portd_servers{job="p", set="stuck", state="Ready"}', values: 2x10}
      - {series: 'portd_servers{job="p", set="stuck", state="Allocated"}', values: 0x10}
      - {series: 'portd_set_replicas{job="p", set="used-up"}', values: 10x10}
      - {series: 'portd_servers{job="p", set="used-up", state="Ready"}', values: 0x10}
      - {series: 'portd_servers{job="p", set="used-up", state="Allocated"}', values: 10x10}
      - {series: 'portd_set_replicas{job="p", set="busy"}', values: 10x10}
      - {series: 'portd_servers{job="p", set="busy", state="Ready"}', values: 2x10}
      - {series: 'portd_servers{job="p", set="busy", state="Allocated"}', values: 7x10}
      - {series: 'portd_set_replicas{job="p", set="off"}', values: 0x10}
      - {series: 'portd_servers{job="p", set="off", state="Ready"}', values: 0x10}
    promql_expr_test:
      - expr: count by (set) (ALERTS{alertname="PortdSetShortOfReadyServers", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{set="stuck"}', value: 1}, {labels: '{set="used-up"}', value: 1}]

  - name: servers that crash together or one by one, but not once, or rarely among many
    interval: 1m
    input_series:
      - {series: 'up{job="p"}', values: 1x20}
      - {series: 'portd_servers_ended_total{job="p", set="together", reason="OutOfMemory"}', values: _x12 20x7}
      - {series: 'portd_servers_ended_total{job="p", set="steady", reason="Crashed"}', values: 0+1x20}
      - {series: 'portd_servers_ended_total{job="p", set="once", reason="Crashed"}', values: _x12 1x7}
      - {series: 'portd_servers_ended_total{job="p", set="large", reason="Crashed"}', values: 0+1x20}
      - {series: 'portd_servers_ended_total{job="p", set="large", reason="Exited"}', values: 0+100x20}
    promql_expr_test:
      - expr: count by (alertname, set) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="PortdServersCrashing", set="together"}', value: 1}
          - {labels: '{alertname="PortdServersCrashing", set="steady"}', value: 1}

  - name: a set's conditions, while they hold
    interval: 1m
    input_series:
      - {series: 'portd_set_condition{job="p", set="a", reason="RolloutStalled"}', values: 1x11 stale}
      - {series: 'portd_set_condition{job="p", set="b", reason="NodeFailing"}', values: 1x11 stale}
      - {series: 'portd_set_condition{job="p", set="c", reason="NodesSilent"}', values: 1x11 stale}
      - {series: 'portd_set_condition{job="p", set="d", reason="NoNodeFits"}', values: 1x11 stale}
    promql_expr_test:
      - expr: count by (alertname, set) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="PortdRolloutStalled", set="a"}', value: 1}
          - {labels: '{alertname="PortdNodeFailing", set="b"}', value: 1}
          - {labels: '{alertname="PortdNodesSilent", set="c"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: []

  - name: an automatic rollback, for an hour and across a change of leader
    interval: 1m
    input_series:
      - {series: 'portd_set_rolled_back{job="p", instance="a", set="arena"}', values: 0 1x9 stale}
      - {series: 'portd_set_rolled_back{job="p", instance="b", set="arena"}', values: _x11 1x55}
    promql_expr_test:
      - expr: count by (alertname, set) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{alertname="PortdRolloutRolledBack", set="arena"}', value: 1}]
      - expr: count by (alertname, set) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="PortdRolloutRolledBack", set="arena"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 62m
        exp_samples: []
