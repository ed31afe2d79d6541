# Alerts for packfs mounts that Prometheus scrapes as the job "packfs".
groups:
  - name: packfs
    rules:
      - alert: PackfsDown
        expr: up{job="packfs"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The mount does not answer; see its log, and run 'packfs doctor'.
      - alert: PackfsUnhealthy
        expr: packfs_problems > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The store has a problem, which 'packfs status' names.
      - alert: PackfsDamage
        expr: packfs_damaged_objects > 0
        labels: {severity: critical}
        annotations:
          summary: The store has damage that is not mended; 'packfs check --data' names the files.
      - alert: PackfsHealed
        expr: packfs_healed_objects > 0
        labels: {severity: warning}
        annotations:
          summary: Damage was mended, so the disk may be failing; 'packfs status' says what.
      - alert: PackfsErrors
        expr: increase(packfs_errors_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The daemon has logged errors.
      - alert: PackfsCommitsLate
        expr: packfs_unsealed_age_seconds > packfs_seal_age_seconds + 600
        labels: {severity: warning}
        annotations:
          summary: Changes have waited in the log for ten minutes longer than seal-age.
      - alert: PackfsUploadsLate
        expr: packfs_upload_pending_age_seconds > packfs_seal_age_seconds + 900
        labels: {severity: warning}
        annotations:
          summary: Changes are on the local disk only, and the remote store lacks them.
      - alert: PackfsDiskLow
        expr: packfs_disk_available_bytes / packfs_disk_size_bytes < 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Under a tenth of the disk is left for new data.
      - alert: PackfsBackendFailing
        expr: increase(packfs_backend_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests to the remote store keep failing.
      - alert: PackfsScrubOverdue
        expr: >
          time() - packfs_scrub_started_timestamp_seconds > 2 * packfs_scrub_interval_seconds
          and packfs_scrub_interval_seconds > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A scrub takes over twice its interval; raise scrub-rate.
