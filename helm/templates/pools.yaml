{{- if not .Values.kuberay.enabled }}
{{- range $name, $pool := .Values.pools }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "tilewright.metadata" (list $ (printf "-worker-%s" $name) "worker") | nindent 2 }}
spec:
  replicas: {{ $pool.replicas }}
  # A new pod needs the devices, or the machine, that the old one holds.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 50%}
  selector:
    matchLabels:
      {{- include "tilewright.selector" (list $ "worker") | nindent 6 }}
      tilewright/pool: {{ quote $name }}
  template: {{- include "tilewright.poolPod" (dict "root" $ "name" $name "pool" $pool) | nindent 4 }}
{{- end }}
{{- end }}
