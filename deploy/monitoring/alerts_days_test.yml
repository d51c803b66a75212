# These cases last for days, so they take longer steps than those of alerts_test.yml.
# promtool test rules alerts_days_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1h
tests:
  - name: a member that is down for three days
    interval: 1h
    input_series:
      - {series: 'up{job="p", instance="a"}', values: 1x72}
      - {series: 'up{job="p", instance="b"}', values: 1 0x71}
      - {series: 'portd_meta_leader{job="p", instance="a"}', values: 1x72}
      - {series: 'portd_meta_leader{job="p", instance="b"}', values: 0 stale}
      - {series: 'portd_members{job="p", instance="a", state="down"}', values: 0 1x71}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25h
        exp_samples: [{labels: '{alertname="PortdMemberDown"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 72h
        exp_samples: [{labels: '{alertname="PortdMemberDown"}', value: 1}]

  - name: a cluster that is down for three days and then taken out of Prometheus, but no other job
    interval: 1h
    input_series:
      - {series: 'up{job="p", instance="a"}', values: 1 0x71 stale}
      - {series: 'portd_meta_leader{job="p", instance="a"}', values: 1 stale}
      - {series: 'up{job="other"}', values: 0x75}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 25h
        exp_samples: [{labels: '{alertname="PortdDown", job="p"}', value: 1}]
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 72h
        exp_samples: [{labels: '{alertname="PortdDown", job="p"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 74h
        exp_samples: []

  - name: a member that has never saved a backup
    interval: 1h
    input_series:
      - {series: 'portd_backup_last_success_timestamp_seconds{job="p"}', values: 0x4}
      - {series: 'portd_backup_interval_seconds{job="p"}', values: 3600x4}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4h
        exp_samples: [{labels: '{alertname="PortdBackupTooOld"}', value: 1}]
