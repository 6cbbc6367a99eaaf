{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "harness.account" . | quote }}
  labels: {{- include "harness.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
# Only the runner asks for the token.
automountServiceAccountToken: false
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "harness.fullname" . | quote }}
  labels: {{- include "harness.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, delete]
  # A WebSocket opens with GET, and newer API servers also ask for `create`.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "harness.fullname" . | quote }}
  labels: {{- include "harness.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "harness.fullname" . | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "harness.account" . | quote }}
    namespace: {{ .Release.Namespace | quote }}
