"""The client's types agree with the API's schema, and with what a newer portal may answer."""

from typing import get_args, get_type_hints

import msgspec.inspect as kinds
import pytest

from gpuportal import client
from gpuportal.core.api.schema import KeptSchemaGenerator

SCHEMAS = {
    client.Job: "SubmittedJob",
    client.Sweep: "SubmittedSweep",
    client.Pipeline: "SubmittedPipeline",
    client.Trial: "Trial",
    client.Run: "Run",
    client.Code: "CodeVersion",
    client.Quote: "Quote",
    client.Budget: "Allocation",
    client.Booking: "Booking",
    client.BookingRequest: "Request",
    client.Refund: "Release",
    client.Price: "Price",
    client.MonthlyStatement: "MonthlyStatement",
    client.WayIn: "WayIn",
}
PLAIN = {
    kinds.StrType: ("string", None),
    kinds.IntType: ("integer", None),
    kinds.FloatType: ("number", "double"),
    kinds.DecimalType: ("string", "decimal"),
    kinds.BoolType: ("boolean", None),
    kinds.DateTimeType: ("string", "date-time"),
    kinds.DateType: ("string", "date"),
}


@pytest.fixture
def schemas(db):
    return KeptSchemaGenerator().get_schema()["components"]["schemas"]


def resolved(schema, schemas):
    reference = schema.get("allOf", [schema])[0].get("$ref")
    return schema | schemas[reference.rpartition("/")[2]] if reference else schema


def compare(kind, schema, schemas, place):
    schema = resolved(schema, schemas)
    assert isinstance(kind, kinds.UnionType) == schema.get("nullable", False), place
    kind = kind.types[0] if isinstance(kind, kinds.UnionType) else kind
    if isinstance(kind, kinds.StructType):
        for field in kind.fields:
            if field.name not in ("raw", "_portal"):
                compare(field.type, schema["properties"][field.encode_name], schemas, f"{place}.{field.name}")
    elif isinstance(kind, kinds.ListType):
        compare(kind.item_type, schema["items"], schemas, place)
    elif isinstance(kind, kinds.DictType):
        compare(kind.value_type, schema["additionalProperties"], schemas, place)
    else:
        wide = schema.get("format") == "int64"
        assert PLAIN[type(kind)] == (schema["type"], None if wide else schema.get("format")), place


def test_each_record_has_the_schemas_fields_and_types(schemas):
    for record, name in SCHEMAS.items():
        compare(kinds.type_info(record), schemas[name], schemas, name)


def test_the_options_are_what_the_api_takes(schemas):
    taken = schemas["JobInputRequest"]["properties"]
    options = get_type_hints(client.JobOptions)

    assert options.keys() - {"clean_env", "snapshot"} == taken.keys() - {"command"}
    for name in options.keys() & taken.keys():
        kind = resolved(taken[name], schemas).get("type")
        if plain := {"string": str, "integer": int, "number": float, "boolean": bool}.get(kind):
            assert plain in get_args(options[name]), name


def test_a_newer_portals_fields_and_states_are_taken(portal):
    answer = portal.submit("fit").raw
    newer = answer | {"colour": "red", "state": "dreaming", "wait": answer["wait"] | {"mood": 1}}

    job = client.Job.from_answer(newer, _portal=portal)

    assert (job.state, job.has_ended, job.raw["colour"]) == ("dreaming", False, "red")
    with pytest.raises(client.PortalError, match=r"cannot read this portal's Job.*gpus"):
        client.Job.from_answer(answer | {"gpus": "many"}, _portal=portal)
