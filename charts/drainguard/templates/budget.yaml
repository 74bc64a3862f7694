apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "drainguard.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "drainguard.selectorLabels" . | nindent 6 }}
