"""Filters for the portal's own log."""

import logging


class NotHealthCheck(logging.Filter):
    """A 503 from /healthz is an answer, not an error, and every start-up gives a few."""

    def filter(self, record: logging.LogRecord) -> bool:
        return getattr(getattr(record, "request", None), "path", "") != "/healthz"
