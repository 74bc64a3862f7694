{{- if eq .Values.tls.mode "certManager" }}
{{- $name := include "drainguard.name" . -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "drainguard.metadata" (list . "") | nindent 2 }}
spec:
  secretName: {{ $name }}-tls
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ .Values.tls.certManager.issuerRef | default (dict "name" $name) | toJson }}
{{- if not .Values.tls.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "drainguard.metadata" (list . "-root") | nindent 2 }}
spec:
  selfSigned: {}
---
# The CA keeps its key, so certificates from before a renewal stay valid.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "drainguard.metadata" (list . "-root") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }}-root
  secretName: {{ $name }}-root
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "drainguard.metadata" (list . "") | nindent 2 }}
spec:
  ca:
    secretName: {{ $name }}-root
{{- end }}
{{- end }}
