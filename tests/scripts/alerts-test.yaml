rule_files: [../../charts/drainguard/files/alerts.yaml]
tests:
  - input_series:
      - {series: 'drainguard_budget_error{namespace="shop",budget="web",rule="zero-budget",standing="open",pod="a"}', values: 1x30}
      - {series: 'drainguard_budget_error{namespace="shop",budget="web",rule="zero-budget",standing="open",pod="b"}', values: 1x30}
      - {series: 'drainguard_budget_error{namespace="shop",budget="db",rule="zero-budget",standing="waived",pod="a"}', values: 1x30}
      - {series: 'drainguard_index_stale{namespace="drainguard",pod="a",source="pods"}', values: 1x30}
      - {series: 'drainguard_index_stale{namespace="drainguard",pod="b",source="pods"}', values: 0x30}
      - {series: 'drainguard_certificate_expiry_timestamp_seconds{namespace="drainguard",pod="a"}', values: 2000000x30}
      - {series: 'drainguard_certificate_expiry_timestamp_seconds{namespace="drainguard",pod="b"}', values: 86400x30}
      - {series: 'drainguard_reviews_total{verdict="unchecked"}', values: 0x30}
      - {series: 'drainguard_refused_requests_total{code="503"}', values: 0+5x30}
    promql_expr_test:
      - expr: count by (alertname, budget, pod) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DrainguardBudgetBlocksDrains",budget="web"}', value: 1}
          - {labels: '{alertname="DrainguardIndexStale",pod="a"}', value: 1}
          - {labels: '{alertname="DrainguardCertificateExpiring",pod="b"}', value: 1}
          - {labels: '{alertname="DrainguardReviewsFailing"}', value: 1}
