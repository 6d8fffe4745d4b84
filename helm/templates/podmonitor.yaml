{{- if .Values.metrics.podMonitor.enabled }}
{{- $metadata := include "tilewright.metadata" (list . "" "coordinator") | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- merge $metadata (dict "labels" (.Values.metrics.podMonitor.labels | default dict)) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "tilewright.selector" (list . "coordinator") | nindent 6 }}
  podMetricsEndpoints:
    - {port: metrics, path: /metrics, interval: {{ .Values.metrics.podMonitor.interval }}}
{{- end }}
