apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "drainguard.metadata" (list . "") | nindent 2 }}
data:
  config.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
  {{- with .Values.tls.clientCA }}
  client-ca.crt: {{ . | quote }}
  {{- end }}
