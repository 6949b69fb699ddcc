# `mkdocs build --strict` checks the manual and makes a static site of it. The portal reads `nav` too.
site_name: GPU Portal
theme:
  name: mkdocs
  highlightjs: false # it would come from a CDN
hooks:
  - gpuportal/manual/mkdocs_hooks.py
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start here:
      - About this manual: index.md
      - Try the demo: tutorial/demo.md
      - Your first real job: tutorial/first-job.md
      - A whole experiment: tutorial/experiment.md
      - A charge and a standing: tutorial/worked-examples.md
      - Glossary: glossary.md
  - Researchers:
      - Hours and jobs: guides/researchers.md
      - The terminal: guides/terminal.md
      - Shells and Jupyter: guides/sessions.md
      - Sweeps: guides/sweeps.md
      - Bookings: guides/bookings.md
      - Pipelines: guides/pipelines.md
      - Jobs without GPUs: guides/cpu-jobs.md
      - Several pools: guides/several-pools.md
      - Python: guides/python.md
      - Knowing what ran: guides/code.md
      - Saving and resuming: guides/checkpoints.md
      - Variables and secrets: guides/secrets.md
  - Managers:
      - Requests and budgets: guides/managers.md
      - Less waiting for a manager: guides/less-waiting.md
      - Prices and monthly statements: guides/money.md
      - Reports: guides/reports.md
      - Bringing your history: guides/history.md
      - The simulator: guides/simulator.md
  - On-call:
      - Repairs and alerts: guides/on-call.md
      - The map: guides/gpu-map.md
      - Telemetry and idle GPUs: guides/telemetry.md
  - Administrators:
      - Installing and upgrading: guides/install.md
      - Operating: guides/operating.md
      - People and sign-in: guides/sign-in.md
      - The lab as a file: guides/lab-file.md
      - Slurm: guides/slurm.md
      - Moving a Slurm lab in: guides/slurm-moving-in.md
      - Switching a Slurm lab: guides/slurm-switching.md
      - When the portal is down: guides/slurm-outages.md
      - Kubernetes: guides/kubernetes.md
      - Installing with Helm: guides/helm.md
      - The local backend: guides/local-backend.md
  - Reference:
      - The rules: reference/rules.md
      - Accounting: reference/accounting.md
      - Commands and flags: reference/commands.md
      - Settings: reference/settings.md
      - Limits: reference/limits.md
      - The API: reference/api.md
      - Security: reference/security.md
      - Figures: reference/figures.md
  - Internals:
      - Architecture: internals/architecture.md
      - The planner: internals/planner.md
      - Bookings in the planner: internals/bookings.md
      - Start-time estimates: internals/estimates.md
      - When things fail: internals/failures.md
      - Extending the portal: internals/extending.md
