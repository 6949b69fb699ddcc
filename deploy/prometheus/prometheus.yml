# Make the token with: manage.py machine_token NAME --scope metrics
global:
  scrape_interval: 1m
rule_files: [alerts.yml]
scrape_configs:
  - job_name: gpuportal
    authorization:
      credentials_file: gpuportal.token
    static_configs:
      - targets: ["127.0.0.1:8000"]
