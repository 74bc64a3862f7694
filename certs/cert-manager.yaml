# Values that take the webhook's certificate from an issuer of your own:
#   helm install drainguard charts/drainguard -n drainguard -f certs/cert-manager.yaml
# Without issuerRef, the chart sets up a CA for it in cert-manager.
tls:
  mode: certManager
  certManager:
    issuerRef:
      kind: ClusterIssuer
      name: internal-ca
