groups:
  - name: streamr2
    rules:
      - alert: ModelDegraded
        expr: streamr2_cause == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'Errors of {{ $labels.model }} ({{ or $labels.segment "all segments" }}) have risen, mostly from {{ $labels.cause }}'
      - alert: LabelsStalled
        expr: streamr2_status{status="labels stalled", segment=""} == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: 'Labels for {{ $labels.model }} are overdue, so it is not being checked'
      - alert: MonitorDown
        expr: up{job="streamr2"} == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'The streamr2 exporter cannot be scraped'
