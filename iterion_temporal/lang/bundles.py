"""Find the main file behind a path, and read what a bundle keeps beside it."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from .diagnostics import Mistake, error, warning
from .loader import Loader
from .source import Source, Span, Unreadable, read_source
from .syntax import Value, whole_text
from .templates import TemplateError, parse_template

if TYPE_CHECKING:
    from .ir import Preset
    from .manifest import Manifest

_MANIFESTS = ("manifest.yaml", "manifest.yml")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(?P<yaml>(?:.*\n)*?)---[ \t]*(?:\n|\Z)")


@dataclass
class Bundle:
    folder: Path
    stem: str  # the name of the folder or archive
    manifest: "Manifest | None" = None
    manifest_source: Source | None = None
    prompts: dict[str, Value] = field(default_factory=dict)
    presets: dict[str, "Preset"] = field(default_factory=dict)


def locate(path: Path) -> tuple[Path, Bundle | None]:
    """The main file of a `.bot`, a `.botz` or a folder. Raises Unreadable."""
    if path.is_dir():
        if not (path / "main.bot").is_file():
            raise Unreadable("the folder has no main.bot")
        return path.resolve() / "main.bot", Bundle(path.resolve(), path.resolve().name)
    if path.suffix.lower() == ".botz":
        from .archives import extract

        folder = extract(path)
        return folder / "main.bot", Bundle(folder, path.stem)
    if path.suffix.lower() != ".bot" and not is_yaml_form(path.name):
        raise Unreadable("expected a .bot or .yaml file, a .botz archive or a folder with main.bot")
    return path, bundle_around(path)


def is_yaml_form(name: str) -> bool:
    """A `.bot.yaml` is something else: iterion's own YAML spelling of a bot."""
    return name.lower().endswith((".yaml", ".yml")) and not name.lower().endswith(".bot.yaml")


def bundle_around(main: Path) -> Bundle | None:
    folder = main.parent.resolve()
    marked = (folder / "skills").is_dir() or any((folder / name).is_file() for name in _MANIFESTS)
    return Bundle(folder, folder.name) if main.name == "main.bot" and marked else None


def read_bundle(bundle: Bundle, loader: Loader) -> None:
    manifests = [path for name in _MANIFESTS if (path := bundle.folder / name).is_file()]
    for paths, read in (
        (manifests[:1], _read_manifest),
        (bundle.folder.glob("prompts/[!.]*.md"), _read_prompt),
        (bundle.folder.glob("presets/[!.]*.md"), _read_preset),
    ):
        for path in sorted(filter(Path.is_file, paths)):
            try:
                read(bundle, path, loader)
            except Mistake as mistake:
                loader.diagnostics.append(mistake.diagnostic)
            except Unreadable as reason:
                where = Span(Source(str(path), ""), 0, 0)
                loader.diagnostics.append(error("B001", where, f"cannot read the file: {reason}"))


def _read_manifest(bundle: Bundle, path: Path, _: Loader) -> None:
    from .manifest import Manifest, read_yaml

    source = bundle.manifest_source = read_source(path)
    bundle.manifest = read_yaml(Manifest, source, source.text)


def _read_prompt(bundle: Bundle, path: Path, loader: Loader) -> None:
    bundle.prompts[path.stem] = whole_text(loader.read(path))


def _read_preset(bundle: Bundle, path: Path, loader: Loader) -> None:
    from .ir import Preset
    from .manifest import PresetHeader, read_yaml

    source = loader.read(path)
    front = _FRONT_MATTER.match(source.text)
    yaml, offset, start = (front[1], front.start(1), front.end()) if front else ("", 0, 0)
    try:
        header = read_yaml(PresetHeader, source, yaml, offset)
        parse_template(source.text[start:])
    except Mistake as mistake:
        where, reason = mistake.diagnostic.span, mistake.diagnostic.message
    except TemplateError as fault:
        where, reason = whole_text(source).place(start + fault.offset, 2), str(fault)
    else:
        preset = Preset(values=header.vars, focus=source.text[start:].strip(), skills=header.skills)
        bundle.presets[header.name or path.stem] = preset
        return
    raise Mistake(warning("B002", where, f"this preset is skipped: {reason}"))
