# Examples: set the thresholds to suit your lab. docs/guides/reports.md lists the metrics.
groups:
  - name: gpuportal
    rules:
      - alert: GpuPortalDown
        expr: up{job="gpuportal"} == 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "GPU Portal does not answer, or refuses the token."}

      - alert: GpuPortalDispatcherStalled
        expr: time() - gpuportal_last_cycle_timestamp_seconds > 180
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No job starts or is preempted in {{ $labels.pool }}."}

      - alert: GpuPortalClusterUnreachable
        expr: gpuportal_cluster_up == 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "The cluster {{ $labels.cluster }} does not answer."}

      - alert: GpuPortalManyGpusOutOfService
        expr: >
          sum without (cause) (gpuportal_gpus_out_of_service{cause!="maintenance"})
          / gpuportal_gpus_installed > 0.1
        for: 15m
        labels: {severity: page}
        annotations: {summary: "{{ $value | humanizePercentage }} of {{ $labels.pool }} is out of service."}

      - alert: GpuPortalGpusAwaitRepair
        expr: gpuportal_gpus_faulty > 0
        for: 24h
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.pool }} has had faulty GPUs for a day."}

      - alert: GpuPortalLeftPaused
        expr: gpuportal_paused == 1
        for: 2h
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.pool }} is still paused."}

      - alert: GpuPortalEmptyWhileJobsWait
        expr: >
          (sum without (kind) (gpuportal_gpus_held) + sum without (cause) (gpuportal_gpus_out_of_service))
          / gpuportal_gpus_installed < 0.8
          and time() - gpuportal_oldest_funded_wait_timestamp_seconds > 3600
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: "A fifth of {{ $labels.pool }} stands empty while a funded job waits."}

      - alert: GpuPortalAccountUnderserved
        expr: >
          gpuportal_week_delivered_gpu_seconds / gpuportal_week_owed_gpu_seconds < 0.9
          and gpuportal_week_owed_gpu_seconds > 24 * 3600
        for: 6h
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.account }} got {{ $value | humanizePercentage }} of what it was owed in {{ $labels.pool }}."

      - alert: GpuPortalManyGpusParked
        expr: gpuportal_gpus_parked / gpuportal_gpus_installed > 0.1
        for: 2h
        labels: {severity: ticket}
        annotations: {summary: "Parked jobs hold {{ $value | humanizePercentage }} of {{ $labels.pool }}."}
