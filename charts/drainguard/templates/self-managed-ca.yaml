{{- if eq .Values.tls.mode "selfManaged" }}
{{- $name := include "drainguard.name" . -}}
# The replicas fill it in, so every render is the same.
apiVersion: v1
kind: Secret
metadata:
  {{- include "drainguard.metadata" (list . "-ca") | nindent 2 }}
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "drainguard.metadata" (list . "") | nindent 2 }}
rules:
  - {verbs: [get, watch, patch, create], apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-ca]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "drainguard.metadata" (list . "") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
