# A model's status covers its segments, so these rules look at the model alone, and at no cause:
# an incident is one alert, however many segments it touches and whatever its cause turns to.
groups:
  - name: streamr2
    rules:
      - alert: PredictionsStalled
        expr: max by (model) (streamr2_status{status="predictions stalled", segment=""}) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'Predictions of {{ $labels.model }} have stalled'
      - alert: BadData
        expr: max by (model) (streamr2_status{status="bad data", segment=""}) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'Values for {{ $labels.model }} have gone missing, or its labels copy its predictions'
      - alert: ModelDegraded
        expr: max by (model) (streamr2_status{status="degraded", segment=""}) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'Errors of {{ $labels.model }} have risen'
      - alert: LabelsStalled
        expr: max by (model) (streamr2_status{status="labels stalled", segment=""}) == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: 'Labels for {{ $labels.model }} have stalled, so it is not being checked'
      - alert: ModelDrifted
        expr: max by (model) (streamr2_status{status="drifted", segment=""}) == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: 'Errors of {{ $labels.model }} stay far above its reference'
      - alert: RowsLost
        expr: max(streamr2_recent_loss) == 1
        labels:
          severity: warning
        annotations:
          summary: 'Predictions were refused as too late, or labels expired without a prediction'
      - alert: MonitorDamaged
        expr: max(streamr2_damaged_cells) > 0
        labels:
          severity: warning
        annotations:
          summary: 'Some stored sums fail their checksum, and are left out'
      - alert: MonitorDown
        expr: up{job="streamr2"} == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'The streamr2 exporter cannot be scraped'
