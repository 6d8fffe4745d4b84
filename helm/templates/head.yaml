{{- if not .Values.kuberay.enabled }}
apiVersion: v1
kind: Service
metadata: {{- include "tilewright.metadata" (list . "-head" "head") | nindent 2 }}
spec:
  clusterIP: None
  # Workers can then join while the driver, in the same pod, is down.
  publishNotReadyAddresses: true
  selector: {{- include "tilewright.selector" (list . "head") | nindent 4 }}
  ports:
    - {name: tcp-gcs, port: 6379, targetPort: gcs-server}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "tilewright.metadata" (list . "-head" "head") | nindent 2 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "tilewright.selector" (list . "head") | nindent 6 }}
  template: {{- include "tilewright.headPod" . | nindent 4 }}
{{- end }}
