{{- define "harness.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* A CronJob's name may have 52 characters, and its suffix takes 12. */}}
{{- define "harness.fullname" -}}
{{- $name := include "harness.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (print .Release.Name "-" $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 40 | trimSuffix "-" }}
{{- end }}

{{- define "harness.selector" -}}
app.kubernetes.io/name: {{ include "harness.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "harness.labels" -}}
{{ include "harness.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "harness.image" -}}
{{- $repository := required "image.repository is not set; build the project's Dockerfile, push it, and name it there" .Values.image.repository }}
{{- $repository }}:{{ kindIs "string" .Values.image.tag | ternary .Values.image.tag (int64 .Values.image.tag) }}
{{- end }}

{{- define "harness.account" -}}
{{- if .Values.serviceAccount.create }}
{{- .Values.serviceAccount.name | default (include "harness.fullname" .) }}
{{- else }}
{{- required "serviceAccount.name is not set; name the account that may make and enter pods" .Values.serviceAccount.name }}
{{- end }}
{{- end }}

{{- define "harness.claim" -}}
{{ .Values.persistence.existingClaim | default (print (include "harness.fullname" .) "-runs") }}
{{- end }}

{{/* One node a shard, as JSON. An empty name leaves the choice to the scheduler. */}}
{{- define "harness.nodes" -}}
{{- $wanted := int .Values.replicaCount }}
{{- $nodes := .Values.nodes | default list }}
{{- if and (not $nodes) (gt $wanted 1) }}
  {{- range (lookup "v1" "Node" "" "").items }}
    {{- $fits := and (not .spec.unschedulable) (int (dig "status" "allocatable" "nvidia.com/gpu" "0" .)) }}
    {{- $labels := .metadata.labels }}
    {{- range $key, $value := $.Values.nodeSelector }}
      {{- $fits = and $fits (eq (get $labels $key) (toString $value)) }}
    {{- end }}
    {{- if and $fits (lt (len $nodes) $wanted) }}
      {{- $nodes = append $nodes .metadata.name }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if and (gt $wanted 1) (ne $wanted (len $nodes)) }}
  {{- fail (printf "replicaCount is %d, but the GPU nodes to use are %v; name them all in `nodes`, and leave replicaCount out" $wanted $nodes) }}
{{- end }}
{{- $nodes | default (list "") | toJson }}
{{- end }}
