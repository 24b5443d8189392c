rule_files: [../../examples/monitoring/alerts.yml]
tests:
  - interval: 5m
    input_series:
      - {series: 'streamr2_cause{model="eta", cause="offset"}', values: 0 1 1 1 1 0 0 0}
      - {series: 'streamr2_status{model="eta", status="labels stalled"}', values: 1+0x7}
      - {series: 'up{job="streamr2"}', values: 1 1 1 1 0 0 0 0}
    alert_rule_test:
      - {eval_time: 10m, alertname: ModelDegraded}
      - eval_time: 20m
        alertname: ModelDegraded
        exp_alerts:
          - exp_labels: {severity: warning, model: eta, cause: offset}
            exp_annotations: {summary: 'Errors of eta (all segments) have risen, mostly from offset'}
      - eval_time: 35m
        alertname: LabelsStalled
        exp_alerts:
          - exp_labels: {severity: warning, model: eta, status: labels stalled}
            exp_annotations: {summary: 'Labels for eta are overdue, so it is not being checked'}
      - eval_time: 35m
        alertname: MonitorDown
        exp_alerts:
          - exp_labels: {severity: warning, job: streamr2}
            exp_annotations: {summary: The streamr2 exporter cannot be scraped}
