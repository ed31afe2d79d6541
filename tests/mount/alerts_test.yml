# For 'promtool test rules'. The instance "well" is busy but sound; all is wrong with "ill".
rule_files: [../../packaging/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="packfs",instance="well"}', values: 1+0x118 0 0}
      - {series: 'up{job="packfs",instance="ill"}', values: 0+0x120}
      - {series: 'packfs_problems{instance="well"}', values: 0+0x118 1 1}
      - {series: 'packfs_problems{instance="ill"}', values: 1+0x120}
      - {series: 'packfs_damaged_objects{instance="well"}', values: 0+0x120}
      - {series: 'packfs_damaged_objects{instance="ill"}', values: 1+0x120}
      - {series: 'packfs_healed_objects{instance="well"}', values: 0+0x120}
      - {series: 'packfs_healed_objects{instance="ill"}', values: 1+0x120}
      - {series: 'packfs_errors_total{instance="well"}', values: 0 3+0x119}
      - {series: 'packfs_errors_total{instance="ill"}', values: 0+0x118 1 1}
      - {series: 'packfs_unsealed_age_seconds{instance="well"}', values: 3600+0x120}
      - {series: 'packfs_unsealed_age_seconds{instance="ill"}', values: 0+60x120}
      - {series: 'packfs_upload_pending_age_seconds{instance="well"}', values: 3700+0x120}
      - {series: 'packfs_upload_pending_age_seconds{instance="ill"}', values: 0+60x120}
      - {series: 'packfs_seal_age_seconds{instance="well"}', values: 3600+0x120}
      - {series: 'packfs_seal_age_seconds{instance="ill"}', values: 60+0x120}
      - {series: 'packfs_disk_available_bytes{instance="well"}', values: 20+0x120}
      - {series: 'packfs_disk_available_bytes{instance="ill"}', values: 5+0x120}
      - {series: 'packfs_disk_size_bytes{instance="well"}', values: 100+0x120}
      - {series: 'packfs_disk_size_bytes{instance="ill"}', values: 100+0x120}
      - {series: 'packfs_backend_failures_total{instance="well"}', values: 0+0x118 1 1}
      - {series: 'packfs_backend_failures_total{instance="ill"}', values: 0+1x120}
      - {series: 'packfs_scrub_started_timestamp_seconds{instance="well"}', values: 0+0x120}
      - {series: 'packfs_scrub_started_timestamp_seconds{instance="ill"}', values: 0+0x120}
      - {series: 'packfs_scrub_interval_seconds{instance="well"}', values: 0+0x120}
      - {series: 'packfs_scrub_interval_seconds{instance="ill"}', values: 600+0x120}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="PackfsDown",instance="ill"}', value: 1}
          - {labels: '{alertname="PackfsUnhealthy",instance="ill"}', value: 1}
          - {labels: '{alertname="PackfsDamage",instance="ill"}', value: 1}
          - {labels: '{alertname="PackfsHealed",instance="ill"}', value: 1}
          - {labels: '{alertname="PackfsErrors",instance="ill"}', value: 1}
          - {labels: '{alertname="PackfsCommitsLate",instance="ill"}', value: 1}
          - {labels: '{alertname="PackfsUploadsLate",instance="ill"}', value: 1}
          - {labels: '{alertname="PackfsDiskLow",instance="ill"}', value: 1}
          - {labels: '{alertname="PackfsBackendFailing",instance="ill"}', value: 1}
          - {labels: '{alertname="PackfsScrubOverdue",instance="ill"}', value: 1}
