{{/* At most 40 characters, so that every name made from it fits its own limit. */}}
{{- define "tilewright.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-tilewright" .Release.Name) (contains "tilewright" .Release.Name) -}}
{{- if gt (len $name) 40 -}}
{{- $name = printf "%s-%s" (trunc 33 $name | trimSuffix "-") (sha256sum $name | trunc 6) -}}
{{- end -}}
{{- .Values.fullnameOverride | default $name -}}
{{- end }}

{{/* Takes (list $ COMPONENT). With an empty component it selects the whole release. */}}
{{- define "tilewright.selector" -}}
app.kubernetes.io/name: tilewright
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{/* Takes (list $ NAME_SUFFIX COMPONENT). */}}
{{- define "tilewright.metadata" -}}
{{- $ := first . -}}
name: {{ include "tilewright.fullname" $ }}{{ index . 1 }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "tilewright.selector" (list $ (last .)) | nindent 2 }}
  app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $.Release.Service }}
  helm.sh/chart: {{ printf "%s-%s" $.Chart.Name $.Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Takes (list $ SECTION), where the section of the values is tokens, tls, ray or postgresql. */}}
{{- define "tilewright.secretName" -}}
{{- $ := first . -}}
{{- (get $.Values (last .)).existingSecret | default (printf "%s-%s" (include "tilewright.fullname" $) (last .)) -}}
{{- end }}

{{- define "tilewright.host" -}}
{{ include "tilewright.fullname" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "tilewright.address" -}}
{{ include "tilewright.host" . }}:{{ .Values.coordinator.service.port }}
{{- end }}

{{- define "tilewright.certificateNames" -}}
{{- $name := include "tilewright.fullname" . -}}
{{- $host := include "tilewright.host" . -}}
{{- $own := list $host (printf "%s.cluster.local" $host) (printf "%s.%s" $name .Release.Namespace) $name "localhost" -}}
dns: {{ concat $own (.Values.tls.extraNames | default list) | toJson }}
ips: {{ concat (list "127.0.0.1" "::1") (.Values.tls.extraIPs | default list) | toJson }}
{{- end }}
