"""A bot's schemas as JSON Schema."""

from collections.abc import Iterable

from ..lang.ir import Field, Json, JsonObject

_TYPES = {
    "string": "string",
    "file": "string",
    "bool": "boolean",
    "int": "integer",
    "float": "number",
}


def object_schema(fields: Iterable[Field], *, required: bool = True) -> JsonObject:
    properties = {field.name: _property(field) for field in fields}
    schema: JsonObject = {"type": "object", "properties": properties}
    return {**schema, "required": list(properties)} if required else schema


def _property(field: Field) -> JsonObject:
    if field.type == "json":
        return {}
    listed = field.type == "string[]"
    schema: JsonObject = {"type": "string" if listed else _TYPES[field.type]}
    if field.enum and schema["type"] == "string":
        schema["enum"] = list(field.enum)
    if field.type == "file":
        schema["format"] = "path"
    return {"type": "array", "items": schema} if listed else schema


def blank(schema: JsonObject) -> Json:
    """The emptiest value of the schema's type."""
    blanks = {"string": "", "boolean": False, "integer": 0, "number": 0.0, "array": []}
    if "properties" in schema:
        return {name: blank(field) for name, field in schema["properties"].items()}
    return blanks.get(schema.get("type", ""))
