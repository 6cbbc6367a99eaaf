{{- $values := omit .Values "cronjob" "persistence" "serviceAccount" "global" }}
{{- $_ := set $values "imageName" (include "harness.image" .) }}
{{- $_ := set $values "nodes" (include "harness.nodes" . | fromJsonArray) }}
{{- $_ := set $values "namespace" .Release.Namespace }}
# The runner's program, and the values as data: no shell reads them.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "harness.fullname" . }}-runner
  labels: {{- include "harness.labels" . | nindent 4 }}
data:
  values.json: {{ toJson $values | quote }}
  {{- (.Files.Glob "runner/*.py").AsConfig | nindent 2 }}
