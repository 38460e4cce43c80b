"""What docs/study.schema.json holds, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from safeopt_devices import registry
from safeopt_hil.study.schema import StudyFile

_KINDS: tuple[registry.Kind, ...] = ("stimulator", "sensor", "router")


class _ForEditors(GenerateJsonSchema):
    """Without titles, and without defaults, which are held in the program's units and not as one would type them."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return {**super().str_schema(schema), "type": ["string", "number"]}  # a name may be a number

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])


def json_schema() -> dict[str, Any]:
    """It knows the keys of every installed driver. Only `load_study` can judge units and grids."""
    configs = {kind: {name: registry.find(kind, name) for name in registry.names(kind)} for kind in _KINDS}
    models = [StudyFile, *(config for named in configs.values() for config in named.values())]
    refs, whole = models_json_schema([(model, "validation") for model in models], schema_generator=_ForEditors)
    definitions = whole["$defs"]
    study = definitions.pop(StudyFile.__name__)
    for kind, named in configs.items():
        cases = [
            {"if": {"properties": {"driver": {"const": name}}}, "then": refs[config, "validation"]}
            for name, config in named.items()
        ]
        definitions[kind] = {"type": "object", "required": ["driver"], "allOf": cases}
        one = {"$ref": f"#/$defs/{kind}"}
        study["properties"][kind] = {"anyOf": [one, {"type": "array", "items": one}]} if kind == "sensor" else one
    return {"$schema": _ForEditors.schema_dialect, **study, "$defs": definitions}
