"""Drive the review app over HTTP, without a browser."""

import json
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.parse import urlencode, urljoin
from urllib.request import ProxyHandler, Request, build_opener

import lxml.html
from ledgers import NOW, ZONE

from ledger_audit.config.options import AuditOptions
from ledger_audit.server.application import start_app


class AppClient:
    def __init__(self, url):
        self.url = url

    def fetch(self, path, form=None):
        """Return the body of a GET, or of a POST of `form`, whatever its status."""
        body = None if form is None else urlencode(form).encode()
        request = Request(urljoin(self.url, path), body, {"Origin": urljoin(self.url, "/").rstrip("/")})
        try:
            response = build_opener(ProxyHandler({})).open(request)
        except HTTPError as error:
            response = error
        with response:
            return response.read().decode()

    def list_keys(self, **filters):
        return json.loads(self.fetch(f"keys?{urlencode(filters)}"))

    def open_form(self, key):
        """Open the record screen of `key` and return its hidden fields."""
        page = lxml.html.fromstring(self.fetch(f"?{urlencode({'q': key})}"))
        (token,) = page.xpath("//button[@name='only'][@data-subject=$subject]/@value", subject=f"key {key}")
        return parse_hidden_fields(self.fetch(f"record?{urlencode({'only': token})}"))

    def submit_form(self, fields, **values):
        """Submit a record screen, confirm the preview if one follows, and return the text of the last page."""
        page = self.fetch("record", fields | values)
        if "revision" in (preview_fields := parse_hidden_fields(page)):
            page = self.fetch("record", preview_fields | {"acknowledged": "on"})
        return lxml.html.fromstring(page).text_content()


def parse_hidden_fields(page):
    inputs = lxml.html.fromstring(page).xpath("//form[contains(@class, 'stack')]//input[@type='hidden']")
    return {element.name: element.value for element in inputs}


@contextmanager
def open_app(*sources, **options):
    with start_app(AuditOptions(sources, **{"now": NOW, "timezone": ZONE, "lang": "en"} | options)) as app:
        yield AppClient(app.url)
