{{- /* Each value is made once, and read back from the cluster at every upgrade. */}}
{{- $wanted := dict "tokens" (list "read" "submit" "worker") "ray" (list "auth_token") }}
{{- if not .Values.externalDatabase.existingSecret }}
{{- $_ := set $wanted "postgresql" (list "password") }}
{{- end }}
{{- range $section, $keys := $wanted }}
{{- if not (get $.Values $section).existingSecret }}
{{- $found := lookup "v1" "Secret" $.Release.Namespace (include "tilewright.secretName" (list $ $section)) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "tilewright.metadata" (list $ (printf "-%s" $section) "") | nindent 2 }}
  {{- if eq $section "postgresql" }}
  annotations:
    # The volume outlives the release, and only this password opens it.
    helm.sh/resource-policy: keep
  {{- end }}
type: Opaque
data:
  {{- range $keys }}
  {{ . }}: {{ dig "data" . "" $found | default (randAlphaNum 48 | b64enc) | quote }}
  {{- end }}
{{- end }}
{{- end }}
