"""Gives every form the key that makes it safe to send twice: see repeated_forms.py."""

import secrets

from django import template
from django.template import Context
from django.template.defaulttags import CsrfTokenNode
from django.utils.html import format_html

from gpuportal.core.web.repeated_forms import FIELD

register = template.Library()


@register.simple_tag(takes_context=True)
def csrf_token(context: Context) -> str:
    """In place of Django's own tag, since no form can be sent without that one. So none can lack a key."""
    key = format_html('<input type="hidden" name="{}" value="{}">', FIELD, secrets.token_urlsafe(16))
    return CsrfTokenNode().render(context) + key
