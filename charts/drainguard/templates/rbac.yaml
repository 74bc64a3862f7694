{{- $name := include "drainguard.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "drainguard.metadata" (list . "") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "drainguard.labels" . | nindent 4 }}
rules:
  - {verbs: [get, list, watch], apiGroups: [policy], resources: [poddisruptionbudgets]}
  - {verbs: [get, list, watch], apiGroups: [apps], resources: [deployments, statefulsets, replicasets, daemonsets]}
  - {verbs: [get, list, watch], apiGroups: [""], resources: [pods, replicationcontrollers, namespaces]}
  - {verbs: [get, list, watch], apiGroups: [batch], resources: [jobs, cronjobs]}
  - {verbs: [get, list, watch], apiGroups: [autoscaling], resources: [horizontalpodautoscalers]}
  - {verbs: [get, list, watch], apiGroups: [argoproj.io], resources: [rollouts]}
  - {verbs: [get, list, watch], apiGroups: [keda.sh], resources: [scaledobjects]}
  - {verbs: [get], apiGroups: ["*"], resources: ["*/scale"]}
  {{- if include "drainguard.helmReleases" . }}
  # A question, which stores nothing: whether a release's writer may read the namespaces that it names.
  - {verbs: [create], apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews]}
  {{- end }}
  - verbs: [get, watch, patch]
    apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "drainguard.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
