"""Reading OpenAPI documents: the tools that they give, and the requests that those make."""

import copy
import json
from email import message_from_bytes
from pathlib import Path
from urllib.parse import unquote

import httpx2
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from agentdesk.executors.operations import request_of
from agentdesk.settings_file import reader
from agentdesk.settings_file.mistakes import BadSettings
from approvals import arguments
from approvals.arguments.repair import Repairs

BASE = "http://127.0.0.1:9/v1"
SHOP = (Path(__file__).parents[1] / "executors" / "cases" / "shop.yaml").read_text()
TEXT, FORM = {"type": "string"}, "application/x-www-form-urlencoded"
FILE = {"type": "string", "format": "binary"}
LIST, OBJECT = ["blue", "black"], {"R": 100, "G": 200}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("documents")

    def load(document, keys=f'base_url = "{BASE}"'):
        text = document if isinstance(document, str) else json.dumps(document)
        (folder / "api").write_bytes(text.encode())
        (folder / "agentdesk.toml").write_text(f'[openapi.s]\ndocument = "api"\n{keys}')
        return reader.load(folder / "agentdesk.toml").config

    return load


def document(path="/x", method="post", schemas=None, **operation):
    paths = {path: {method: {"operationId": "op"} | operation}, "/fine": {"get": {}}}
    return {"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas or {}}}


def body(schema, media_type="application/json", required=True, **media):
    return {"required": required, "content": {media_type: {"schema": schema} | media}}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def fits(tool, value):
    return not arguments.read(json.dumps(value), tool.parameters, Repairs.NONE).failure


@pytest.mark.parametrize(
    ("place", "style", "explode", "value", "written"),
    [
        ("path", None, None, LIST, "/blue,black"),
        ("path", "simple", True, OBJECT, "/R=100,G=200"),
        ("path", "label", False, "blue", "/.blue"),
        ("path", "label", True, LIST, "/.blue.black"),
        ("path", "matrix", False, OBJECT, "/;a-b=R,100,G,200"),
        ("path", "matrix", True, LIST, "/;a-b=blue;a-b=black"),
        ("path", None, None, 0, "/0"),
        ("query", None, None, LIST, "?a-b=blue&a-b=black"),
        ("query", None, None, OBJECT, "?R=100&G=200"),
        ("query", None, None, False, "?a-b=false"),
        ("query", None, None, "é&x=#", "?a-b=%C3%A9%26x%3D%23"),
        ("query", None, None, None, ""),
        ("query", "form", False, OBJECT, "?a-b=R,100,G,200"),
        ("query", "spaceDelimited", None, LIST, "?a-b=blue%20black"),
        ("query", "pipeDelimited", None, ["a,b", "c"], "?a-b=a%2Cb%7Cc"),
        ("query", "deepObject", True, {"R": [True]}, "?a-b%5BR%5D%5B0%5D=true"),
        ("header", None, True, {"R": "a b", "G": 2}, "R=a b,G=2"),
    ],
)
def test_a_parameter_is_written_in_its_style(load, place, style, explode, value, written):
    parameter = {"name": "a-b", "in": place, "style": style, "explode": explode}
    path = "/x/{a-b}" if place == "path" else "/x"
    tool = load(document(path, parameters=[parameter])).tools["s__op"]
    request = request_of(tool.served, {"a-b": value})
    assert request.url.removeprefix(f"{BASE}/x") + request.headers.get("a-b", "") == written


def test_allow_reserved_unescapes_only_what_stays_in_its_value(load):
    listed = [{"name": "a", "in": "query", "allowReserved": True}]
    tool = load(document(parameters=listed)).tools["s__op"]
    assert request_of(tool.served, {"a": "x:/y&z=#+%2F"}).url.endswith("=x:/y%26z%3D%23%2B%252F")


def test_an_object_in_a_query_cannot_stand_in_for_another_parameter(load):
    listed = [{"name": name, "in": "query"} for name in ("filter", "limit")]
    tool = load(document("/x?mode=safe", parameters=listed)).tools["s__op"]
    assert request_of(tool.served, {"filter": {"a": 1}}).url == f"{BASE}/x?mode=safe&a=1"
    for name in ("limit", "mode"):
        with pytest.raises(ValueError, match=f"filter cannot hold {name}"):
            request_of(tool.served, {"filter": {name: 999}})


@pytest.mark.parametrize(
    ("written", "given", "content"),
    [
        (body({"properties": {"a": {}}}), {"a": 2**70}, '{"a":1180591620717411303424}'),
        (body({"properties": {"a": {}}}), {}, "{}"),
        (body({"properties": {"a": {}}}, required=False), {}, None),
        (body({"properties": {"a": {}}, "additionalProperties": True}), {"b": 1}, '{"b":1}'),
        (body({"properties": {"id": {}}}), {"body": {"id": 2}}, '{"id":2}'),
        (body({"properties": {"body": TEXT}}), {"body": "x"}, '{"body":"x"}'),
        (body({"type": "array"}), {"body": [1]}, "[1]"),
        (body({"type": "object"}, "*/*"), {"body": {"a": None}}, '{"a":null}'),
        (body(TEXT, "text/plain"), {"body": "é"}, "é"),
        (body({"properties": {"a": {}}}, FORM), {"a": ["x y", True]}, "a=x%20y&a=true"),
        (body({"properties": {"a": {}}}, FORM), {"a": {"b": 1}}, "a=%7B%22b%22%3A1%7D"),
        (
            body({"properties": {"id": {}}}, FORM, encoding={"id": {"style": "deepObject"}}),
            {"body": {"id": {"b": 1}}},
            "id%5Bb%5D=1",
        ),
    ],
)
def test_a_body_is_its_fields_or_else_one_argument(load, written, given, content):
    listed = [{"name": "id", "in": "query"}]
    tool = load(document(parameters=listed, requestBody=written)).tools["s__op"]
    request = request_of(tool.served, given | {"id": 1})
    assert fits(tool, given | {"id": 1})
    assert (request.url, request.content) == (f"{BASE}/x?id=1", content and content.encode())


def test_a_multipart_form_of_text_is_sent(load):
    written = body({"properties": {"a": {}, "b": {}}}, "multipart/form-data")
    served = load(document(requestBody=written)).tools["s__op"].served
    request = request_of(served, {"a": ["x", 1], "b": {"c": True}})
    head = f"Content-Type: {request.headers['Content-Type']}\n\n".encode()
    parts = message_from_bytes(head + request.content).get_payload()
    found = [(p.get_param("name", header="Content-Disposition"), p.get_payload()) for p in parts]
    assert found == [("a", "x"), ("a", "1"), ("b", '{"c":true}')]


@pytest.mark.parametrize("file", [FILE, {"items": FILE}, {"anyOf": [FILE, {"type": "null"}]}])
def test_a_form_is_offered_without_its_optional_file(load, file):
    schemas = {"Form": {"properties": {"f": file, "a": TEXT}}}
    written = document(requestBody=body(ref("Form"), "multipart/form-data"), schemas=schemas)
    tool = load(written).tools["s__op"]
    assert tool.parameters["properties"] == {"a": TEXT}
    assert request_of(tool.served, {}).headers["Content-Type"].startswith("multipart/form-data")
    schemas["Form"]["required"] = ["f"]
    assert "holds a file" in load(written).left_out["s__op"]


def test_a_body_is_sent_as_the_first_type_that_the_desk_can_send(load):
    content = {"application/xml": {}, FORM: {"schema": {"properties": {"f": FILE}}}, "text/csv": {}}
    tool = load(document(requestBody={"content": content})).tools["s__op"]
    assert tool.served.route.media_type == "text/csv"


SCHEMAS = {
    "Shape": {
        "properties": {"kind": TEXT},
        "discriminator": {"propertyName": "kind", "mapping": {"o": "#/components/schemas/Circle"}},
    },
    "Circle": {"allOf": [ref("Shape"), {"properties": {"radius": {"type": "number"}}}]},
    "Ring": {"allOf": [ref("Circle"), {"properties": {"inner": TEXT}}]},
    "Frame": {"allOf": [ref("Shape")], "properties": {"inner": ref("Shape") | {"title": "In"}}},
    "Id": {"type": "integer", "readOnly": True},
    "Base": {"properties": {"id": ref("Id"), "a": TEXT}, "additionalProperties": False},
    "Tree": {"required": ["a"], "properties": {"a": TEXT, "next": ref("Tree")}},
    "Pet": {"oneOf": [ref("Cat"), ref("Dog")], "discriminator": {}, "required": ["kind"]},
    "Cat": {"allOf": [ref("Pet"), {"properties": {"lives": {"type": "integer"}}}]},
    "Dog": {"allOf": [ref("Pet"), {"properties": {"barks": {"type": "boolean"}}}]},
}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string", "enum": ["a"], "nullable": True}, [None, "a"], ["b"]),
        (ref("Tree") | {"nullable": True}, [None, {"a": "", "next": {"a": ""}}], [{}]),
        ({"allOf": [ref("Tree")], "nullable": True}, [None], [{"a": "", "next": {"a": 1}}]),
        ({"minimum": 1, "exclusiveMinimum": True, "type": "number"}, [1.5], [1, None]),
        ({"maximum": 1, "exclusiveMaximum": False}, [1], [2]),
        (
            {"allOf": [ref("Base"), {"required": ["id", "a"]}]},
            [{"a": ""}],
            [{"a": "", "id": 1}, {}],
        ),
        ({"properties": {"nullable": TEXT, "$ref": TEXT}}, [{"$ref": ""}], [{"nullable": 1}]),
        ({"type": "string", "pattern": "(?i)\\p{Alnum}"}, ["a"], [1]),
        (ref("Pet"), [{"kind": "Cat", "lives": 9}], [{"lives": 9}]),
        (
            ref("Shape") | {"nullable": True},
            [None, {"kind": "o", "radius": 1}, {"inner": ""}, {"inner": {"radius": 1}}],
            [{"radius": ""}, {"inner": {"other": 1}}],
        ),
        (ref("Circle"), [{"kind": "o", "radius": 1}], [{"inner": ""}]),
    ],
)
def test_a_schema_means_what_openapi_means(load, schema, good, bad):
    written = body({"properties": {"v": schema}})
    tool = load(document(requestBody=written, schemas=SCHEMAS)).tools["s__op"]
    assert [value for value in (*good, *bad) if fits(tool, {"v": value})] == good


def test_the_parts_of_a_body_are_joined_and_an_optional_one_is_whole_or_absent(load):
    schema = {"allOf": [ref("Base"), {"properties": {"b": TEXT}, "required": ["id", "a"]}]}
    written = body(schema, required=False)
    tool = load(document(requestBody=written, schemas=SCHEMAS)).tools["s__op"]
    assert tool.parameters["properties"] == {"a": TEXT, "b": TEXT}
    assert [fits(tool, each) for each in ({}, {"a": "", "b": ""}, {"b": ""})] == [True, True, False]


def test_a_parent_takes_the_fields_of_its_subclasses_unless_they_are_unusable(load):
    written = document(requestBody=body(ref("Shape")), schemas=dict(SCHEMAS))
    fields = load(written).tools["s__op"].parameters["properties"]
    assert list(fields) == ["kind", "radius", "inner"]
    assert fields["radius"] == {"type": "number", "description": "Only if kind is o or Ring."}
    written["components"]["schemas"]["Odd"] = {"allOf": [ref("Shape"), ref("Gone")]}
    assert load(written).tools["s__op"].parameters["properties"] == {"kind": TEXT}


def test_references_that_double_at_each_level_stay_small(load):
    schemas = {f"S{n}": {"properties": dict.fromkeys("ab", ref(f"S{n + 1}"))} for n in range(60)}
    config = load(document(requestBody=body(ref("S0")), schemas=schemas | {"S60": TEXT}))
    assert len(json.dumps(config.tools["s__op"].parameters)) < 10_000


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        (document(requestBody=body({"$ref": "http://127.0.0.1:9/a"})), "nothing outside"),
        (document(parameters=[{"$ref": "agentdesk.toml#/a"}]), "nothing outside"),
        (document(requestBody=body(ref("Gone"))), "which the document lacks"),
        (document(requestBody=body(ref("A")), schemas={"A": {"allOf": [ref("A")]}}), "as itself"),
        (document(requestBody=body({"description": "x" * 200_000})), "longer than 200,000"),
        (document(requestBody=body({"type": "text"})), "its schema is not valid"),
        (document(requestBody=body(ref("A")), schemas={"A": {"maximum": 1e999}}), "at $defs.A"),
        (document(requestBody=body({}, "application/xml")), "its body is application/xml"),
        (
            document(requestBody=body({"properties": {"f": {"format": "binary"}}}, FORM)),
            "holds a file",
        ),
        (document("/{id}"), "no parameter says"),
        (document(parameters=[{"name": "a", "in": "body"}]), "a parameter is not valid at in"),
        (document(parameters=[{"name": "a", "in": "cookie", "required": True}]), "the cookie a"),
        (document(parameters=[{"name": "a", "in": p} for p in ("query", "header")]), "named a"),
        (document(parameters=[{"name": "a\nb", "in": "header"}]), "cannot be the name"),
        (document(method="trace"), "echo the credentials"),
        *((document(path), "stay below") for path in ("//x", "@x", "/../x", "/%2e%2E", "/a\\b")),
    ],
)
def test_an_operation_that_cannot_be_offered_is_left_out_alone(load, written, reason):
    config = load(written)
    assert list(config.tools) == ["s__get_fine"] and reason in config.left_out["s__op"]


def test_tools_are_named_by_their_ids_and_can_be_picked_by_either_spelling(load):
    ids = ["repos/get", "repos get", "订单", "x" * 300, "other"]
    paths = {f"/p{n}": {"get": {"operationId": id}} for n, id in enumerate(ids)}
    keys = f'base_url = "{BASE}"\ninclude = ["repos_get", "get_*", "x*"]'
    config = load({"openapi": "3.1.0", "paths": paths}, keys)
    assert list(config.tools) == ["s__repos_get", "s__get_p2", "s__" + "x" * 197]
    assert config.left_out == {"s__repos_get (2)": "GET /p1: GET /p0 has the same name"}
    with pytest.raises(BadSettings, match=r"include: othr matches nothing. Did you mean other"):
        load({"openapi": "3.1.0", "paths": paths}, keys.replace("x*", "othr"))


def test_without_base_url_the_first_server_is_taken(load):
    variables = {"port": {"default": 9}}
    servers = [{"url": "http://127.0.0.1:{port}/a", "variables": variables}, {"url": BASE}]
    written = document(servers=[{"url": "http://127.0.0.2:9"}]) | {"servers": servers}
    addresses = [tool.endpoint for tool in load(written, "").tools.values()]
    assert addresses == ["http://127.0.0.2:9/x", "http://127.0.0.1:9/a/fine"]
    assert list(load(written, 'headers_env.X-Key = "KEY"').left_out) == ["s__op"]
    with pytest.raises(BadSettings, match=r"its server is /v2, so give .* base_url"):
        load(written | {"servers": [{"url": "/v2"}]}, "")


def test_yaml_is_read_as_the_json_that_it_stands_for(load):
    text = """\ufeffopenapi: 3.1.0
x-shared: &shared {type: string, maxLength: 1}
paths:
  /x:
    get:
      parameters:
        - {name: on, in: query, schema: {<<: *shared, maxLength: 12, enum: [NO, 2027-01-01, 1:30]}}
        - {name: y, in: query, schema: {properties: {1.10: {maximum: 1e3}, null: {}}}}
"""
    assert load(text.replace("\n", "\r\n")).tools["s__get_x"].parameters["properties"] == {
        "on": {"type": "string", "maxLength": 12, "enum": ["NO", "2027-01-01", "1:30"]},
        "y": {"properties": {"1.10": {"maximum": 1000}, "null": {}}},
    }


BOMB = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('swagger: "2.0"', "it is Swagger 2.0"),
        ("openapi: 4.0.0", "the desk reads 3.0 and 3.1"),
        ("<html>Sign in</html>", "not an OpenAPI document"),
        ('{"openapi": "3.0.0", "paths": {', "not valid JSON"),
        ("openapi: [3", "not valid YAML"),
        ("openapi: !!python/object/apply:os.getcwd []", "not valid YAML"),
        (BOMB, "its aliases expand"),
        ("a: &a [*a]", "its aliases expand"),
        ("- " * 100_000, "nested more than"),
        ("openapi: 3.1.0\nservers: []", "has no operations"),
    ],
    ids=lambda value: value[:20],
)
def test_a_document_that_cannot_be_used_is_a_mistake(load, text, reason):
    with pytest.raises(BadSettings, match=f"openapi.s.document: .*{reason}"):
        load(text)


def places(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key)
            yield from places(item, (*path, key))


WHOLE = yaml.safe_load(SHOP.replace("2027-01-01", "v1"))
JUNK = [
    None,
    True,
    7,
    "",
    "x",
    "#",
    "\ud800",
    [],
    [[]],
    ["x"],
    {},
    {"$ref": 7},
    {"$ref": "#/paths"},
]


@settings(max_examples=300)
@given(st.sampled_from(list(places(WHOLE))), st.sampled_from(JUNK), st.booleans())
def test_a_damaged_document_is_read_or_refused_with_a_reason(load, place, junk, has_base):
    holder = damaged = copy.deepcopy(WHOLE)
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = junk
    try:
        config = load(damaged, f'base_url = "{BASE}"' * has_base)
    except BadSettings as refusal:
        assert "openapi.s.document" in str(refusal)
    else:
        assert (config.tools or config.left_out) and all(config.left_out.values())


@pytest.fixture(scope="module")
def two_placeholders(load):
    listed = [{"name": name, "in": "path"} for name in "ab"]
    return load(document("/x/{a}{b}/y", parameters=listed)).tools["s__op"].served


@given(*[st.text("./\\%2eE?#@:; \n", max_size=5)] * 2)
def test_no_value_leaves_its_place_in_the_path(two_placeholders, a, b):
    try:
        url = httpx2.URL(request_of(two_placeholders, {"a": a, "b": b}).url)
    except ValueError:
        assert not (a and b) or "." in a + b
    else:
        assert list(map(unquote, url.raw_path.decode().split("/"))) == ["", "v1", "x", a + b, "y"]
