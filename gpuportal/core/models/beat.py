"""Which of several beats each periodic task now follows. See gpuportal/server/turns.py."""

from django.db import models


class BeatTurn(models.Model):
    task = models.CharField(max_length=100, primary_key=True)
    # The beat at whose word it last ran, and when.
    beat = models.TextField()
    at = models.DateTimeField()

    def __str__(self) -> str:
        return self.task
