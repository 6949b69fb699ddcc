"""Migrates, and then reads every table and asks the API for everything. It stores nothing more.

The clock stands at the moment given, so two versions must give the very same answers.
"""

import json
import re
import sys
from datetime import datetime

import time_machine
from django.core.management import call_command
from django.db import connection, transaction
from django.test import Client, override_settings
from drf_spectacular.generators import SchemaGenerator

# What to ask for where the API has no list to choose from.
UNLISTED = {"/api/v1/reports/": ["h100", "here"], "/api/v1/what-ifs/": [1], "/api/v1/sweeps/": [1]}
QUERIES = {"/api/v1/search/": "?q=alice"}


def read_table(cursor, name):
    introspection = connection.introspection
    columns = introspection.get_table_description(cursor, name)
    # The two databases hand JSON over differently.
    is_json = {
        each.name: introspection.get_field_type(each.type_code, each) == "JSONField" for each in columns
    }
    key = introspection.get_primary_key_column(cursor, name)
    cursor.execute(f"SELECT * FROM {connection.ops.quote_name(name)}")
    names = [each[0] for each in cursor.description]

    def readable(column, value):
        if is_json[column] and isinstance(value, str):
            return json.loads(value)
        return value.hex() if isinstance(value, bytes | memoryview) else value

    rows = [dict(zip(names, map(readable, names, row), strict=True)) for row in cursor.fetchall()]
    return {"key": key, "rows": rows}


def ask(client, route, url):
    response = client.get(url)
    is_json = response.get("Content-Type") == "application/json"
    text = response.getvalue().decode()
    body = json.loads(text) if is_json else text
    return {"route": route, "url": url, "status": response.status_code, "body": body}


def ask_for_everything(client):
    """Each route, for each item in its list."""
    for route, operations in SchemaGenerator().get_schema(public=True)["paths"].items():
        if "get" not in operations:
            continue
        urls = [route]
        if match := re.fullmatch(r"(.*?)\{(\w+)\}(.*)", route):
            start, key, end = match.groups()
            items = UNLISTED.get(start) or [item[key] for item in client.get(start).json()["results"]]
            urls = [f"{start}{item}{end}" for item in items]
        for url in urls:
            yield ask(client, route, url + QUERIES.get(route, ""))


def main(at, token, calls=None):
    call_command("migrate", interactive=False, verbosity=0)
    with connection.cursor() as cursor:
        tables = {name: read_table(cursor, name) for name in connection.introspection.table_names()}

    client = Client(headers={"Authorization": f"Bearer {token}", "Host": "localhost"})
    with (
        time_machine.travel(datetime.fromisoformat(at), tick=False),
        override_settings(REQUESTS_A_SECOND=10**6),
        transaction.atomic(),
    ):
        answers = [ask(client, *call) for call in calls] if calls else list(ask_for_everything(client))
        transaction.set_rollback(True)
    return {"tables": tables, "answers": answers}


if __name__ == "__main__":
    print(json.dumps(main(**json.load(sys.stdin)), default=str))
