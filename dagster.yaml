# Read by `dagster dev` when DAGSTER_HOME is unset. A site's own copy is written from pipelines/dagster.yaml.
telemetry:
  enabled: false
nux:
  enabled: false
