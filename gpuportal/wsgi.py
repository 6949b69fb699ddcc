"""The web application: `gunicorn gpuportal.wsgi`."""

from django.core.wsgi import get_wsgi_application

from gpuportal.celery import app as celery_app

application = get_wsgi_application()

# Celery finishes setting itself up on first use, which is not safe when several threads do it at once.
celery_app.finalize()
