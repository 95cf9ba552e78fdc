# Prometheus rules for Esker. docs/guides/monitoring.md says what to do about each alert.
groups:
  - name: esker
    rules:
      - alert: EskerDown
        expr: up{job="esker"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer"}

      - alert: EskerCoreStalled
        expr: esker_stalled_cores > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} cores of {{ $labels.instance }} make no progress"}

      - alert: EskerCorruption
        expr: increase(esker_errors_total{code="corruption"}[30m]) > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} met damaged data"}

      - alert: EskerInternalError
        expr: increase(esker_errors_total{code="internal-error"}[30m]) > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} met a fault of its own"}

      - alert: EskerWritesFailing
        expr: increase(esker_errors_total{code=~"disk-full|outcome-unknown|io-error"}[10m]) > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} answers {{ $labels.code }}"}

      - alert: EskerDiskFilling
        expr: >-
          esker_disk_free_bytes / esker_disk_size_bytes < 0.1
          or predict_linear(esker_disk_free_bytes[2h], 4 * 3600) < 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The disk of {{ $labels.instance }} is nearly full, or will be soon"}

      - alert: EskerMaintenanceFailing
        expr: esker_maintenance_failing > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.collection }} cannot be flushed, spilled or merged"}

      - alert: EskerFlushLagging
        expr: esker_flush_lag_seconds > 600
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.collection }} has old commits that are not flushed"}

      - alert: EskerReplayBacklog
        expr: esker_replay_backlog_bytes > 4 * 2^30
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A restart would replay {{ $value | humanize1024 }}B of {{ $labels.collection }}"}

      - alert: EskerReadsLagging
        expr: esker_safe_ts_lag_seconds > 5
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Reads of {{ $labels.collection }} trail its writes by {{ $value | humanizeDuration }}"}

      - alert: EskerViewLagging
        expr: esker_view_lag_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "View {{ $labels.collection }} trails its source by {{ $value | humanizeDuration }}"}

      - alert: EskerSyncLagging
        expr: esker_sync_lag_seconds > 60
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.collection }} trails its table by {{ $value | humanizeDuration }}, and PostgreSQL keeps WAL for it"}

      - alert: EskerStoreUnreachable
        expr: esker_store_unreachable > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot reach its store"}

      - alert: EskerStoreLagging
        expr: esker_store_lag_seconds > 30
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} and its store are {{ $value | humanizeDuration }} apart on {{ $labels.collection }}"}

      - alert: EskerRecoveryLagging
        expr: esker_store_unrecovered_collections > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has not shipped the logs of {{ $value }} closed collections"}

      - alert: EskerWriterSuperseded
        expr: esker_store_role{role="superseded"} > 0 unless on (job, instance) esker_store_standby > 0
        labels: {severity: critical}
        annotations: {summary: "Another daemon has taken over from {{ $labels.instance }}"}

      - alert: EskerNoWriter
        expr: max by (job) (esker_store_standby) > 0 and max by (job) (esker_store_holds_lease) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No daemon of {{ $labels.job }} takes writes"}

      - alert: EskerNoStandby
        expr: >-
          max by (job) (esker_store_standby) > 0 unless max by (job)
          (esker_store_standby > 0 and esker_store_holds_lease == 0 and esker_store_unreachable == 0)
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "No daemon of {{ $labels.job }} could take over from the writer"}

      - alert: EskerFailingOverOften
        expr: changes((max by (job) (esker_writer_epoch and esker_store_standby > 0))[1h:1m]) > 3
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.job }} has had {{ $value }} new writers in an hour"}

      - alert: EskerWritersHeldBack
        expr: avg_over_time(esker_memory_pressure[5m]) > 2
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Writers of {{ $labels.collection }} wait for memory"}

      - alert: EskerSpillFilling
        expr: esker_spill_used_bytes / esker_spill_budget_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The spill area of {{ $labels.instance }} is {{ $value | humanizePercentage }} full"}

      - alert: EskerSlowSyncs
        expr: histogram_quantile(0.99, rate(esker_sync_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The disk of {{ $labels.instance }} takes {{ $value | humanizeDuration }} to sync"}

      - alert: EskerLongChain
        expr: esker_chain_length > 64 + esker_stored_bytes / 2^26
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Reads of {{ $labels.collection }} look in {{ $value }} sets"}

      - alert: EskerSetsRetained
        expr: esker_retained_bytes > 2^30 and esker_retained_bytes > esker_stored_bytes
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "Readers keep {{ $value | humanize1024 }}B of {{ $labels.collection }} from deletion"}

      - alert: EskerCollectionsChurning
        expr: rate(esker_evictions_total[5m]) > 10
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} keeps closing and opening collections"}

      - alert: EskerConnectionsRunningOut
        expr: esker_connections / esker_max_connections > 0.8
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its connections"}

      - alert: EskerReloadFailed
        expr: esker_reload_failed > 0
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} refused its settings, tokens or certificates"}
