"""The one-command start: a web server, Celery workers and beat, run as children of `manage.py up`."""
