"""Write the settings page and the JSON Schema from the descriptions on the settings' fields.

Run it after changing anything in `src/mome/config/`. A test fails until you do.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from mome.config.recipe import Recipe
from mome.config.schema import Settings

ROOT = Path(__file__).parents[1]
PAGE, SCHEMA = ROOT / "docs/reference/settings.md", ROOT / "workflow/params.schema.json"
MARKER = "<!-- scripts/settings_docs.py writes the rest of this page from src/mome/config/. -->"


def section_of(field: FieldInfo) -> type[BaseModel] | None:
    """Return the field's class if it is a section of further settings, other than a recipe."""
    kind = field.annotation
    is_section = isinstance(kind, type) and issubclass(kind, BaseModel)
    return kind if is_section and not issubclass(kind, Recipe) else None


def describe(name: str, field: FieldInfo, schema: dict[str, Any]) -> str:
    if not field.description:
        raise SystemExit(f"The setting {name} needs a docstring under its field.")
    default = None if field.is_required() else field.get_default(call_default_factory=True)
    if isinstance(default, BaseModel):
        default = default.model_dump(exclude_defaults=True)
    has_default = default not in (None, [], {})
    shown = json.dumps(default, separators=(",", ":")).replace('"', "")
    text = " ".join(field.description.split())
    options = schema.get("anyOf", [schema.get("items", schema)])
    choices = [c for option in options for c in option.get("items", option).get("enum", [])]
    if any(f"`{choice}`" not in text for choice in choices):
        text += f" Choices: {', '.join(f'`{choice}`' for choice in choices)}."
    return f"- `{name}`{f' (`{shown}`)' if has_default else ''}: {text}"


def document(section: type[BaseModel], heading: str, key: str = "") -> Iterator[str]:
    """Yield the lines that list a section's settings, and then those of its subsections."""
    fields, schemas = section.model_fields, section.model_json_schema()["properties"]
    yield from ("", heading, "", (section.__doc__ or "").partition("\n")[0], "")
    yield from (describe(n, f, schemas[n]) for n, f in fields.items() if not section_of(f))
    for name, field in fields.items():
        if inner := section_of(field):
            yield from document(inner, f"{'###' if key else '##'} `{key}{name}`", f"{key}{name}.")


def page() -> str:
    introduction = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    lines = [MARKER, *document(Settings, "## The top level"), *document(Recipe, "## A recipe")]
    return introduction + "\n".join(lines) + "\n"


def allow_sweeps(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of a schema in which any setting may also be a list of values."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | schema
        del schema["$ref"]
    if any("$ref" in option for option in schema.get("anyOf", [])):  # an optional section
        options = [allow_sweeps(o, definitions) if "$ref" in o else o for o in schema["anyOf"]]
        return schema | {"anyOf": [*options, {"type": "array", "items": {"anyOf": options}}]}
    if "properties" in schema:
        swept = {name: allow_sweeps(v, definitions) for name, v in schema["properties"].items()}
        return schema | {"properties": swept}
    notes = {key: schema[key] for key in ("description", "default") if key in schema}
    value = {key: schema[key] for key in schema if key not in notes}
    return notes | {"anyOf": [value, {"type": "array", "items": value}]}


def json_schema() -> str:
    schema = Settings.model_json_schema()
    definitions, sections = schema["$defs"], schema["properties"]
    sections["core"] = allow_sweeps(sections["core"], definitions)
    original = definitions["Original"]["properties"]
    original["seed"] = allow_sweeps(original["seed"], definitions)
    sections["baselines"]["type"] = ["object", "null"]
    sections["baselines"]["additionalProperties"]["type"] = ["object", "null"]
    del sections["core_sweep"], schema["additionalProperties"]  # a user's stage may add a section
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | schema, indent=1) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    SCHEMA.write_text(json_schema(), encoding="utf-8")
