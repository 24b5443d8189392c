rule_files: [../../examples/monitoring/alerts.yml]
tests:
  - name: an incident is one alert, in two segments, from two exporters, while its cause flickers
    interval: 5m
    input_series:
      - {series: 'streamr2_status{model="eta", status="degraded", instance="a"}', values: 0 1 1 1 1 0 0 0}
      - {series: 'streamr2_status{model="eta", status="degraded", instance="b"}', values: 0 1 1 1 1 0 0 0}
      - {series: 'streamr2_status{model="eta", status="degraded", segment="city=oslo"}', values: 0 1 1 1 1 0 0 0}
      - {series: 'streamr2_status{model="eta", status="degraded", segment="city=rome"}', values: 0 1 1 1 1 0 0 0}
      - {series: 'streamr2_cause{model="eta", cause="offset"}', values: 0 1 0 1 0 0 0 0}
      - {series: 'streamr2_cause{model="eta", cause="noise"}', values: 0 0 1 0 1 0 0 0}
      - {series: 'streamr2_cause{model="eta", segment="city=oslo", cause="gain"}', values: 1+0x7}
      - {series: 'streamr2_blamed{model="eta", segment="city=rome"}', values: 0 1 1 1 1 0 0 0}
      - {series: 'streamr2_blamed{model="eta", segment="city=oslo"}', values: 0 1 1 1 1 0 0 0}
      - {series: 'streamr2_blamed{model="eta", segment="city=lima"}', values: 0+0x7}
      - {series: 'streamr2_blamed{model="other", segment="city=kyiv"}', values: 1+0x7}
      - {series: 'streamr2_since_timestamp_seconds{model="eta"}', values: 1799636400+0x7}
      - {series: 'streamr2_muted{model="eta", segment="city=oslo"}', values: 1+0x7}
    alert_rule_test:
      - {eval_time: 10m, alertname: ModelDegraded}
      - eval_time: 20m
        alertname: ModelDegraded
        exp_alerts:
          - exp_labels: {severity: warning, model: eta}
            exp_annotations:
              summary: 'Errors of eta have risen'
              description: 'Since 2027-01-11 03:00 UTC, in city=oslo, city=rome. The cause is noise.'
              link: 'http://a/model?name=eta'
      - {eval_time: 30m, alertname: ModelDegraded}
  - name: a muted model is quiet until its mute ends, and its odd name stays a name
    interval: 5m
    input_series:
      - {series: 'streamr2_status{model="a \"b\" & c", status="degraded", instance="x:9108"}', values: 1+0x9}
      - {series: 'streamr2_muted{model="a \"b\" & c", instance="x:9108"}', values: 1+0x4 0+0x4}
    alert_rule_test:
      - {eval_time: 20m, alertname: ModelDegraded}
      - eval_time: 40m
        alertname: ModelDegraded
        exp_alerts:
          - exp_labels: {severity: warning, model: 'a "b" & c'}
            exp_annotations:
              summary: 'Errors of a "b" & c have risen'
              description: 'in all segments.'
              link: 'http://x:9108/model?name=a+%22b%22+%26+c'
  - name: a target that is absent is down
    interval: 5m
    input_series:
      - {series: 'up{job="other"}', values: 1+0x4}
    alert_rule_test:
      - eval_time: 15m
        alertname: MonitorDown
        exp_alerts:
          - exp_labels: {severity: warning, job: streamr2}
            exp_annotations: {summary: 'The streamr2 exporter cannot be scraped, or cannot read its database'}
  - name: every other rule is quiet, and then fires
    interval: 5m
    input_series:
      - {series: 'streamr2_status{model="eta", status="predictions stalled", instance="a"}', values: 0+0x7 1+0x7}
      - {series: 'streamr2_status{model="eta", status="bad data", instance="a"}', values: 0+0x7 1+0x7}
      - {series: 'streamr2_status{model="eta", status="labels stalled", instance="a"}', values: 0+0x7 1+0x7}
      - {series: 'streamr2_status{model="eta", status="drifted", instance="a"}', values: 0+0x7 1+0x7}
      - {series: 'streamr2_since_timestamp_seconds{model="eta"}', values: 1799636400+0x15}
      - {series: streamr2_recent_loss, values: 0+0x7 1+0x7}
      - {series: streamr2_damaged_cells, values: 0+0x7 3+0x7}
      - {series: 'up{job="streamr2"}', values: 1+0x7 0+0x7}
    alert_rule_test:
      - {eval_time: 35m, alertname: PredictionsStalled}
      - {eval_time: 35m, alertname: BadData}
      - {eval_time: 35m, alertname: LabelsStalled}
      - {eval_time: 35m, alertname: ModelDrifted}
      - {eval_time: 35m, alertname: RowsLost}
      - {eval_time: 35m, alertname: MonitorDamaged}
      - {eval_time: 35m, alertname: MonitorDown}
      - eval_time: 75m
        alertname: PredictionsStalled
        exp_alerts:
          - exp_labels: {severity: warning, model: eta}
            exp_annotations:
              summary: 'Predictions of eta have stalled'
              description: 'Since 2027-01-11 03:00 UTC, in all segments.'
              link: 'http://a/model?name=eta'
      - eval_time: 75m
        alertname: BadData
        exp_alerts:
          - exp_labels: {severity: warning, model: eta}
            exp_annotations:
              summary: 'eta is getting bad data'
              description: 'Since 2027-01-11 03:00 UTC, in all segments.'
              link: 'http://a/model?name=eta'
      - eval_time: 75m
        alertname: LabelsStalled
        exp_alerts:
          - exp_labels: {severity: warning, model: eta}
            exp_annotations:
              summary: 'Labels for eta have stalled, so it is not being checked'
              description: 'Since 2027-01-11 03:00 UTC, in all segments.'
              link: 'http://a/model?name=eta'
      - eval_time: 75m
        alertname: ModelDrifted
        exp_alerts:
          - exp_labels: {severity: warning, model: eta}
            exp_annotations:
              summary: 'Errors of eta stay far above its reference'
              description: 'Since 2027-01-11 03:00 UTC, in all segments.'
              link: 'http://a/model?name=eta'
      - eval_time: 75m
        alertname: RowsLost
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 'Predictions were refused as too late, or labels expired without a prediction'}
      - eval_time: 75m
        alertname: MonitorDamaged
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 'Some stored sums fail their checksum, and are left out'}
      - eval_time: 75m
        alertname: MonitorDown
        exp_alerts:
          - exp_labels: {severity: warning, job: streamr2}
            exp_annotations: {summary: 'The streamr2 exporter cannot be scraped, or cannot read its database'}
