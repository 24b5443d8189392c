# A model's status covers its segments, so these rules look at the model alone. An incident is then
# one alert, however many segments it touches and whatever its cause turns to. The description looks
# up the cause, the segments and the start. A muted model raises no alert.
#
# The link goes to the address that Prometheus scrapes. If people reach the pages at another address,
# put that in place of the `instance` label below.
groups:
  - name: streamr2
    rules:
      - alert: PredictionsStalled
        expr: >-
          max by (model) (streamr2_status{status="predictions stalled", segment=""}) == 1
          unless max by (model) (streamr2_muted{segment=""}) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'Predictions of {{ $labels.model }} have stalled'
          description: &description >-
            {{ $model := printf "model=%q" $labels.model -}}
            {{ range printf "max(streamr2_since_timestamp_seconds{%s, segment=''}) > 0" $model | query -}}
            Since {{ (.Value | toTime).Format "2006-01-02 15:04 MST" }}, {{ end -}}
            in {{ range $i, $blamed := printf "max by (segment) (streamr2_blamed{%s}) == 1" $model | query | sortByLabel "segment" -}}
            {{ if $i }}, {{ end }}{{ $blamed.Labels.segment }}{{ else }}all segments{{ end -}}
            .{{ range printf "topk(1, streamr2_cause{%s, segment=''} == 1)" $model | query }}
            The cause is {{ .Labels.cause }}.{{ end }}
          link: &link >-
            {{ with printf "streamr2_status{model=%q, segment=''}" $labels.model | query -}}
            http://{{ . | sortByLabel "instance" | first | label "instance" }}/model?name={{ $labels.model | urlquery }}
            {{- end }}
      - alert: BadData
        expr: >-
          max by (model) (streamr2_status{status="bad data", segment=""}) == 1
          unless max by (model) (streamr2_muted{segment=""}) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.model }} is getting bad data'
          description: *description
          link: *link
      - alert: ModelDegraded
        expr: >-
          max by (model) (streamr2_status{status="degraded", segment=""}) == 1
          unless max by (model) (streamr2_muted{segment=""}) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'Errors of {{ $labels.model }} have risen'
          description: *description
          link: *link
      - alert: LabelsStalled
        expr: >-
          max by (model) (streamr2_status{status="labels stalled", segment=""}) == 1
          unless max by (model) (streamr2_muted{segment=""}) == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: 'Labels for {{ $labels.model }} have stalled, so it is not being checked'
          description: *description
          link: *link
      - alert: ModelDrifted
        expr: >-
          max by (model) (streamr2_status{status="drifted", segment=""}) == 1
          unless max by (model) (streamr2_muted{segment=""}) == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: 'Errors of {{ $labels.model }} stay far above its reference'
          description: *description
          link: *link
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
        expr: up{job="streamr2"} == 0 or absent(up{job="streamr2"})
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'The streamr2 exporter cannot be scraped, or cannot read its database'
