rule_files: [../../charts/drainguard/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'drainguard_budget_error{namespace="shop",budget="web",rule="zero-budget",standing="open",pod="a"}', values: 1x30}
      - {series: 'drainguard_budget_error{namespace="shop",budget="web",rule="zero-budget",standing="open",pod="b"}', values: 1x30}
      - {series: 'drainguard_budget_error{namespace="shop",budget="db",rule="zero-budget",standing="waived",pod="a"}', values: 1x30}
      - {series: 'drainguard_index_stale{namespace="drainguard",pod="a",source="pods"}', values: 1x30}
      - {series: 'drainguard_index_stale{namespace="drainguard",pod="b",source="pods"}', values: 0x30}
      - {series: 'drainguard_certificate_expiry_timestamp_seconds{namespace="drainguard",pod="a"}', values: 2000000x30}
      - {series: 'drainguard_certificate_expiry_timestamp_seconds{namespace="drainguard",pod="b"}', values: 86400x30}
      - {series: 'drainguard_reviews_total{verdict="unchecked"}', values: 0x30}
      - {series: 'drainguard_refused_requests_total{code="503"}', values: 0+5x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: DrainguardBudgetBlocksDrains
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, budget: web, rule: zero-budget}
            exp_annotations:
              summary: "shop/web would hang a node drain: zero-budget."
              description: "For the arithmetic and a fix, run: drainguard audit -n shop"
      - eval_time: 20m
        alertname: DrainguardIndexStale
        exp_alerts:
          - exp_labels: {severity: warning, namespace: drainguard, pod: a}
            exp_annotations:
              summary: a cannot watch the cluster.
              description: Each review now needs a live read. The pod's log names the cause.
      - eval_time: 20m
        alertname: DrainguardCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning, namespace: drainguard, pod: b}
            exp_annotations:
              summary: The certificate of b expires in under a week.
              description: After that the API server cannot call the webhook. The pod's log says why it was not renewed.
      - eval_time: 20m
        alertname: DrainguardReviewsFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Writes are passing without drainguard's verdict.
              description: Read the webhook's log, and run drainguard audit -A for what got through.
