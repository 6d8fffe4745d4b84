{{- if and .Values.tls.existingSecret (not .Values.tls.enabled) }}
{{- fail "tls.existingSecret is set, but tls.enabled is false." }}
{{- end }}
{{- if and (or .Values.tls.extraNames .Values.tls.extraIPs) (or .Values.tls.existingSecret (not .Values.tls.enabled)) }}
{{- fail "tls.extraNames and tls.extraIPs are for the generated certificate, which is not in use." }}
{{- end }}
{{- if and .Values.tls.enabled (not .Values.tls.existingSecret) }}
{{- $name := include "tilewright.fullname" . }}
{{- $days := 3650 }}
{{- $ca := dict }}
{{- with (lookup "v1" "Secret" .Release.Namespace (printf "%s-ca" $name)).data }}
{{- $ca = buildCustomCert (get . "tls.crt") (get . "tls.key") }}
{{- else }}
{{- $ca = genCA (printf "%s authority" $name) $days }}
{{- end }}
{{- /* The certificate is kept for as long as its names and its authority are the same. */}}
{{- $names := include "tilewright.certificateNames" . }}
{{- $issuedFor := print $names $ca.Cert | sha256sum }}
{{- $found := lookup "v1" "Secret" .Release.Namespace (printf "%s-tls" $name) }}
{{- $data := $found.data }}
{{- if ne (dig "metadata" "annotations" "tilewright/issued-for" "" $found) $issuedFor }}
{{- $issued := genSignedCert $name (fromYaml $names).ips (fromYaml $names).dns $days $ca }}
{{- $data = dict "tls.crt" (b64enc $issued.Cert) "tls.key" (b64enc $issued.Key) "ca.crt" (b64enc $ca.Cert) }}
{{- end }}
# No pod mounts this one.
apiVersion: v1
kind: Secret
metadata: {{- include "tilewright.metadata" (list . "-ca" "") | nindent 2 }}
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc $ca.Cert }}
  tls.key: {{ b64enc $ca.Key }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "tilewright.metadata" (list . "-tls" "") | nindent 2 }}
  annotations:
    tilewright/issued-for: {{ quote $issuedFor }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
{{- end }}
