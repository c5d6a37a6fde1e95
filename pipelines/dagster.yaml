# Written by Arcuate where a site has none. Yours to edit.
telemetry:
  enabled: false
nux:
  enabled: false
# A library's output may quote patient data.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
# The site's lock is the queue. Dagster's own ignores runs from the command line, and jams on a killed one.
run_coordinator:
  module: dagster._core.run_coordinator
  class: DefaultRunCoordinator
retention:
  sensor:
    purge_after_days: 7
  schedule:
    purge_after_days: 365
