{{- if .Values.kuberay.enabled }}
apiVersion: ray.io/v1
kind: RayCluster
metadata: {{- include "tilewright.metadata" (list . "-ray" "") | nindent 2 }}
spec:
  # Otherwise running pods would keep the old image after an upgrade.
  upgradeStrategy: {type: Recreate}
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: {{ .Values.kuberay.idleTimeoutSeconds | int }}
    imagePullPolicy: {{ .Values.image.pullPolicy | default "IfNotPresent" }}
    securityContext: {{- include "tilewright.containerSecurity" . | nindent 6 }}
    env: {{- include "tilewright.rayEnv" . | nindent 6 }}
    volumeMounts: {{- include "tilewright.rayMounts" . | nindent 6 }}
  headGroupSpec:
    rayStartParams: {{- include "tilewright.headParams" . | nindent 6 }}
    template: {{- include "tilewright.headPod" . | nindent 6 }}
  workerGroupSpecs:
    {{- range $name, $pool := .Values.pools }}
    {{- $params := include "tilewright.poolParams" $pool | fromYaml }}
    {{- with $params.resources }}
    {{- /* KubeRay hands this to a shell. */}}
    {{- $_ := set $params "resources" (squote .) }}
    {{- end }}
    - groupName: {{ quote $name }}
      replicas: {{ $pool.replicas }}
      minReplicas: {{ $pool.replicas }}
      maxReplicas: {{ max $pool.replicas ($pool.maxReplicas | default 0) }}
      numOfHosts: 1
      rayStartParams: {{- toYaml $params | nindent 8 }}
      template: {{- include "tilewright.poolPod" (dict "root" $ "name" $name "pool" $pool) | nindent 8 }}
    {{- end }}
{{- end }}
