groups:
  - name: drainguard
    rules:
      - alert: DrainguardBudgetBlocksDrains
        expr: max by (namespace, budget, rule) (drainguard_budget_error{standing="open"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.budget }} would hang a node drain: {{ $labels.rule }}."
          description: "For the arithmetic and a fix, run: drainguard audit -n {{ $labels.namespace }}"
      - alert: DrainguardIndexStale
        expr: max by (namespace, pod) (drainguard_index_stale) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pod }} cannot watch the cluster."
          description: "Each review now needs a live read. The pod's log names the cause."
      - alert: DrainguardCertificateExpiring
        expr: min by (namespace, pod) (drainguard_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The certificate of {{ $labels.pod }} expires in under a week."
          description: "After that the API server cannot call the webhook. The pod's log says why it was not renewed."
      - alert: DrainguardReviewsFailing
        expr: >-
          sum(rate(drainguard_reviews_total{verdict="unchecked"}[5m])) > 0
          or sum(rate(drainguard_refused_requests_total{code!~"404|405"}[5m])) > 0
          or sum(rate(apiserver_admission_webhook_fail_open_count{name=~".*[.]admission[.]drainguard"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Writes are passing without drainguard's verdict."
          description: "Read the webhook's log, and run drainguard audit -A for what got through."
