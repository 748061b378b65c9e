# Prometheus rules for the metrics of PrometheusMetrics. List this file under rule_files.
groups:
  - name: semcache
    rules:
      - record: job_source:semcache_ratings:increase1d
        expr: sum by (job, source) (increase(semcache_feedback_total[1d]))
      # One good and one bad rating are added (Agresti and Caffo), so that a few ratings prove nothing.
      - record: job_source:semcache_bad_ratings:ratio1d
        expr: |
          (sum by (job, source) (increase(semcache_feedback_total{verdict="bad"}[1d])) + 1)
          / (job_source:semcache_ratings:increase1d + 2)
      - record: job_source:semcache_bad_ratings:variance1d
        expr: |
          job_source:semcache_bad_ratings:ratio1d * (1 - job_source:semcache_bad_ratings:ratio1d)
          / (job_source:semcache_ratings:increase1d + 2)

      - alert: SemcacheHitsRatedWorse
        expr: |
          job_source:semcache_bad_ratings:ratio1d{source="hit"}
          - on (job) job_source:semcache_bad_ratings:ratio1d{source="miss"}
          > on (job) 2 * sqrt(sum by (job) (job_source:semcache_bad_ratings:variance1d{source=~"hit|miss"}))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Users rate cached answers worse than fresh ones.
          description: >-
            The share of bad ratings is higher on hits by {{ $value | humanizePercentage }}, more than chance
            explains. SEMCACHE_MODE=exact stops all non-exact hits.

      # 0.02 is the false-hit rate to tolerate. The root allows for chance.
      - alert: SemcacheFalseHits
        expr: |
          (
            sum by (job, route) (increase(semcache_audits_total{verdict="bad"}[1d]))
            - 2 * sqrt(sum by (job, route) (increase(semcache_audits_total{verdict="bad"}[1d])))
          ) / sum by (job, route) (increase(semcache_audits_total[1d])) > 0.02
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Audits find too many wrong answers among non-exact hits.
          description: At least {{ $value | humanizePercentage }} are wrong. Tune the route, or make it exact_only.

      - alert: SemcacheNothingHits
        expr: |
          (
            sum by (job, route) (increase(semcache_requests_total{layer=~"exact|semantic|verified"}[1h]))
            + sum by (job, route) (increase(semcache_withheld_total[1h]))
          ) / (sum by (job, route) (increase(semcache_requests_total{layer!="skipped"}[1h])) > 200) < 0.01
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Almost no lookup hits.
          description: The command "semcache stats" names the part of the context that keeps changing.

      - alert: SemcacheErrors
        expr: sum by (job, part) (increase(semcache_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The cache's {{ $labels.part }} keeps failing.
          description: Calls still reach the model. The "semcache" logger gives the cause.

      - alert: SemcacheSlowLookups
        expr: histogram_quantile(0.95, sum by (job, le) (rate(semcache_lookup_seconds_bucket[10m]))) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The cache adds more than 250 ms to one call in twenty.
          description: The dashboard's "Time by stage" shows where it goes.
