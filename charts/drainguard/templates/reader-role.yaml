{{- if (.Values.readerRole).enabled }}
# For people and CI jobs that run audit, can-drain or check --cluster. The built-in view role cannot list nodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "drainguard.clusterMetadata" (list . "-reader") | nindent 2 }}
rules:
  - {verbs: [get, list], apiGroups: [policy], resources: [poddisruptionbudgets]}
  - {verbs: [get, list], apiGroups: [apps], resources: [deployments, statefulsets, replicasets, daemonsets]}
  - {verbs: [get], apiGroups: [apps], resources: [controllerrevisions]}
  - {verbs: [get, list], apiGroups: [""], resources: [pods, replicationcontrollers, namespaces, nodes, persistentvolumeclaims, persistentvolumes]}
  - {verbs: [get, list], apiGroups: [batch], resources: [jobs, cronjobs]}
  - {verbs: [get, list], apiGroups: [autoscaling], resources: [horizontalpodautoscalers]}
  - {verbs: [get, list], apiGroups: [argoproj.io], resources: [rollouts]}
  - {verbs: [get, list], apiGroups: [keda.sh], resources: [scaledobjects]}
  - {verbs: [get, list], apiGroups: [storage.k8s.io], resources: [csinodes]}
  - {verbs: [get], apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status]}
  - {verbs: [get], apiGroups: ["*"], resources: ["*/scale"]}
{{- end }}
