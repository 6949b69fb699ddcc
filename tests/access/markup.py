"""What an answer does with hostile text, and where a page leads by itself."""

import csv
import io
import re
from html.parser import HTMLParser
from urllib.parse import urljoin, urlsplit

from django.urls import resolve

FETCHING = {"hx-get": "get", "data-plot": "get", "hx-post": "post", "formaction": "post"}


class Page(HTMLParser):
    def __init__(self, text, url):
        super().__init__()
        # What a browser would run, and the method and route of each form and fragment.
        self.code, self.leads_to, self._url = [], set(), url
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        values = {name: value or "" for name, value in attributes}
        is_inline_script = (
            tag == "script" and "src" not in values and values.get("type") != "application/json"
        )
        has_handler = any(name.startswith(("on", "hx-on")) for name in values)
        has_script_address = any(
            value.strip().lower().startswith(("javascript:", "js:")) for value in values.values()
        )
        if tag == "xss" or is_inline_script or has_handler or has_script_address:
            self.code.append(self.get_starttag_text())

        # A hidden form is sent only by buttons elsewhere, each with its own formaction.
        if tag == "form" and values.get("method") == "post" and "hidden" not in values:
            self._lead("post", values.get("action", ""))
        for name in FETCHING.keys() & values.keys():
            self._lead(FETCHING[name], values[name])

    def _lead(self, method, address):
        self.leads_to.add((method, resolve(urlsplit(urljoin(self._url, address)).path).view_name))


def formulas_in(text):
    """As a spreadsheet reads it, also where lists are separated by semicolons."""
    return [
        cell
        for separator in ",;"
        for row in csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        for cell in row
        if re.match(r"\s*([=+@]|-\D)", cell)
    ]
