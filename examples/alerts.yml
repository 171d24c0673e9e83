# Prometheus alert rules to start from. They assume a scrape job named quota-ledger.
# Figures of the whole ledger are the same on every instance, so they are read with max().
groups:
  - name: quota-ledger
    rules:
      - alert: QuotaLedgerDown
        expr: up{job="quota-ledger"} == 0 or quota_ledger_postgres_up == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} is down, or cannot reach PostgreSQL."

      - alert: QuotaLedgerFailingRequests
        expr: >
          sum(rate(quota_ledger_requests_total{status=~"5.."}[5m]))
          / sum(rate(quota_ledger_requests_total[5m])) > 0.01
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail, are shed, or meet a global limit."

      - alert: QuotaLedgerSlow
        expr: >
          histogram_quantile(0.99, sum by (le) (rate(
            quota_ledger_request_duration_seconds_bucket{route=~"reserve|charge|commit|admit|forward_auth"}[5m]
          ))) > 0.25
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "One decision in a hundred takes over {{ $value | humanizeDuration }}."

      - alert: QuotaLedgerWithoutRedis
        expr: quota_ledger_workers_without_redis > 0 or increase(quota_ledger_redis_outages_total[15m]) > 10
        for: 2m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} applies rate limits by on_outage. Budgets are still exact."

      - alert: QuotaLedgerHoldsExpiring
        expr: max by (resource) (quota_ledger_reservations_expired_last_hour) > 100
        labels: { severity: ticket }
        annotations:
          summary: "{{ $value }} holds of {{ $labels.resource }} expired in an hour. Are workers crashing?"

      - alert: QuotaLedgerOutboxStuck
        expr: max(quota_ledger_outbox_age_seconds) > 900 or max(quota_ledger_outbox_messages{state="failed"}) > 0
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "Events or metered usage are not getting through. /console/health has the reason."

      - alert: QuotaLedgerWebhooksNotApplied
        expr: max by (state) (quota_ledger_webhook_events) > 0
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $value }} webhook events are {{ $labels.state }}. Someone may lack what they paid for."

      - alert: QuotaLedgerCheckFailed
        expr: max by (check) (quota_ledger_check_findings) > 0
        labels: { severity: page }
        annotations:
          summary: "`quota-ledger {{ $labels.check }}` had {{ $value }} findings."

      - alert: QuotaLedgerJobFailing
        expr: increase(quota_ledger_job_failures_total[15m]) > 3
        labels: { severity: ticket }
        annotations:
          summary: "The background job '{{ $labels.name }}' keeps failing on {{ $labels.instance }}."
