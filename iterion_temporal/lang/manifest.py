"""The YAML of a bundle: its manifest, and the front matter of its presets."""

from typing import Any, ClassVar, Literal, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError

from .diagnostics import Mistake, error, quoted
from .source import Source, Span

MAX_ALIASES = 20  # more could expand a small file to an enormous value


class _Lenient(BaseModel):
    model_config = ConfigDict(defer_build=True)


class _Schedule(_Lenient):
    default_vars: dict[str, Any] = {}


class Invocation(_Lenient):
    kind: str = ""
    args_var: str = ""
    context_vars: dict[str, Any] = {}
    schedule: _Schedule = _Schedule()


class _Webhook(_Lenient):
    launch_vars: dict[str, Any] = {}


class Forge(_Lenient):
    events: list[Any] = []
    secret: str = "forge_token"
    webhook: _Webhook = _Webhook()


class Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = ""
    display_name: str = ""
    version: str = ""
    description: str = ""
    author: Any = None
    schema_version: Literal["0", "1"] = "1"
    attachments: dict[str, str] = {}
    # The rest is for iterion's catalog and server. It is only checked.
    capabilities: list[str] = []
    dispatch_vars: dict[str, Any] = {}
    forge: Forge = Forge()
    invocations: list[Invocation] = []
    compat: Any = None
    triggers: Any = None
    when_to_use: Any = None
    enabled: Any = None
    requires: Any = None
    chat: Any = None
    launch: Any = None
    produces: Any = None
    consumes: Any = None
    dependencies: Any = None
    exports: Any = None


class PresetHeader(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = ""
    display_name: str = ""
    description: str = ""
    vars: dict[str, JsonValue] = {}
    skills: tuple[str, ...] = ()


class Header(_Lenient):
    """The `## ---` comments at the top of a bot."""

    capabilities: list[str] = []


Model = TypeVar("Model", bound=BaseModel)


class _Loader(yaml.SafeLoader):
    """Scalars stay text, so that `version: 1.10` and `country: no` mean what they say."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    aliases = 0

    def fetch_alias(self) -> None:
        self.aliases += 1
        if self.aliases > MAX_ALIASES:
            raise yaml.YAMLError(f"it has more than {MAX_ALIASES} aliases")
        super().fetch_alias()

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return {k: v for k, v in super().construct_mapping(node, deep).items() if v is not None}


def read_yaml(model: type[Model], source: Source, text: str, offset: int = 0) -> Model:
    """`text` stands at `offset` in the source. Raises Mistake."""
    try:
        return model.model_validate(yaml.load(text, _Loader) or {})
    except ValidationError as fault:
        first = fault.errors()[0]
        key = ".".join(map(str, first["loc"]))
        where = source.find(f"{first['loc'][0]}:") if key else Span(source, offset, offset)
        if first["type"] == "extra_forbidden":
            unknown = error("B001", where, f"unknown key {quoted(key)}", "remove it")
            raise Mistake(unknown.suggesting(key, model.model_fields)) from None
        message = f"bad {quoted(key)}: {first['msg']}" if key else "expected 'key: value' lines"
        raise Mistake(error("B001", where, message)) from None
    except (yaml.YAMLError, ValueError, RecursionError) as fault:
        at = offset + (mark.index if (mark := getattr(fault, "problem_mark", None)) else 0)
        message = f"not valid YAML: {getattr(fault, 'problem', None) or fault}"
        raise Mistake(error("B001", Span(source, at, at), message)) from None
