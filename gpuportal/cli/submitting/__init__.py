"""From flags and YAML files to the jobs that are sent to the API."""
