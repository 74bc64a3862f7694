apiVersion: v1
kind: Service
metadata:
  {{- include "drainguard.metadata" (list . "") | nindent 2 }}
spec:
  # Each replica remembers only the writes that it reviewed, so an API server should keep to one.
  sessionAffinity: ClientIP
  selector:
    {{- include "drainguard.selectorLabels" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
