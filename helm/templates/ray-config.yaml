# Without this file in its home, Ray's head asks the cloud metadata services where it is running.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "tilewright.metadata" (list . "-ray" "head") | nindent 2 }}
data:
  ray_bootstrap_config.yaml: "{}\n"
