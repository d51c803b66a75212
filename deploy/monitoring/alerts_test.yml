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

  - name: a member that is down, but no other target
    interval: 1m
    input_series:
      - {series: 'up{job="p", instance="a"}', values: 1 0x20}
      - {series: 'portd_meta_leader{job="p", instance="a"}', values: 1 stale}
      - {series: 'up{job="other", instance="x"}', values: 0x21}
    alert_rule_test:
      - alertname: PortdDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: p, severity: critical}
            exp_annotations: {summary: "No member of p is up. Start them again."}
      - {alertname: PortdMemberDown, eval_time: 4m}
      - alertname: PortdMemberDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: p, instance: a, severity: warning}
            exp_annotations: {summary: "The member at a is down. Start it again, or remove it with portd cluster remove."}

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
            exp_annotations: {summary: "A node holds 95% of the range voice. Widen the range, or add nodes."}

  - name: slow commits and overload, on one member of two
    interval: 1m
    input_series:
      - {series: 'portd_commit_duration_seconds_bucket{job="p", instance="a", le="0.064"}', values: 0+90x20}
      - {series: 'portd_commit_duration_seconds_bucket{job="p", instance="a", le="0.256"}', values: 0+100x20}
      - {series: 'portd_commit_duration_seconds_bucket{job="p", instance="a", le="+Inf"}', values: 0+100x20}
      - {series: 'portd_commit_duration_seconds_bucket{job="p", instance="b", le="0.064"}', values: 0+100x20}
      - {series: 'portd_commit_duration_seconds_bucket{job="p", instance="b", le="+Inf"}', values: 0+100x20}
      - {series: 'portd_requests_total{job="p", instance="a", op="batch", code="overloaded"}', values: 0+60x20}
      - {series: 'portd_requests_total{job="p", instance="b", op="batch", code="overloaded"}', values: 0x12 500x7}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="PortdSlowCommits", instance="a"}', value: 1}
          - {labels: '{alertname="PortdOverloaded", instance="a"}', value: 1}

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

  - name: a controller that keeps failing, but not one that failed in an election
    interval: 1m
    input_series:
      - {series: 'portd_controller_failures_total{job="p", instance="a", controller="scheduler"}', values: 0+12x10}
      - {series: 'portd_controller_failures_total{job="p", instance="a", controller="sets"}', values: 0 3x9}
    promql_expr_test:
      - expr: count by (controller) (ALERTS{alertname="PortdControllerFailing", alertstate="firing"})
        eval_time: 8m
        exp_samples: [{labels: '{controller="scheduler"}', value: 1}]
