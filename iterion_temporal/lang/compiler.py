"""From a path or a text to a checked program, or to all of its mistakes.

Building the program takes as long as all the checks, so it waits until someone asks for it.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import BadInput, IterionError
from .bot import Bot
from .bundles import Bundle, bundle_around, is_yaml_form, locate, read_bundle
from .checks import check, check_subbot
from .diagnostics import Diagnostic, error, in_order, quoted
from .loader import Loader
from .source import MAX_FILE_BYTES, Fingerprint, Source, Span, Unreadable, read_bytes
from .support import SHARED_BUNDLE, unsupported
from .symbols import gather
from .syntax import File, Item

if TYPE_CHECKING:
    from .ir import Program

MAX_NODES = 50_000
MAX_SUBBOTS = 256
_REMARKS = ("C144",)


@dataclass(eq=False)
class Compilation:
    file: str  # the main file, as given; for a folder or an archive, its absolute path
    diagnostics: list[Diagnostic] = field(default_factory=list)
    remarks: list[Diagnostic] = field(default_factory=list)  # no faults: not shown at a launch
    source_hash: str = ""
    files: list[File] = field(default_factory=list)  # syntax trees: the main file, then fragments
    bot: Bot | None = None  # their declarations by name; None without a workflow
    bundle: Bundle | None = None
    subbot_keys: dict[str, str] = field(default_factory=dict)  # by `subbot` node
    subbots: dict[str, "Compilation"] = field(default_factory=dict)  # by key; only on the root

    @property
    def errors(self) -> list[Diagnostic]:
        return [found for found in self.diagnostics if found.severity == "error"]

    @property
    def valid(self) -> bool:
        return not self.errors

    @cached_property
    def unsupported(self) -> dict[str, tuple[str, ...]]:
        """`ignored` and `refused`. Those of sub-bots are included, to be told before any cost."""
        found: dict[str, list[str]] = {"ignored": [], "refused": []}
        others = {child: f" in {key}" for key, child in self.subbots.items() if child is not self}
        for member, where in ({self: ""} | others).items():
            for handling, phrase in unsupported(member.bot, member.bundle) if member.bot else ():
                found[handling].append(phrase + where)
        return {handling: tuple(phrases) for handling, phrases in found.items()}

    @cached_property
    def program(self) -> "Program | None":
        """None if there is any error."""
        if not self.valid:
            return None
        subbots = {key: child._lowered() for key, child in self.subbots.items()}
        return self._lowered().model_copy(update={"subbots": subbots, **self.unsupported})

    def _lowered(self) -> "Program":
        from .lower import lower

        assert self.bot
        return lower(self.bot, self.bundle, self.subbot_keys)


class InvalidBot(IterionError):
    def __init__(self, compilation: Compilation) -> None:
        errors = compilation.errors
        count = "an error" if len(errors) == 1 else f"{len(errors)} errors"
        shown = "\n\n".join(found.render() for found in errors)
        super().__init__(f"{compilation.file} has {count}\n\n{shown}")
        self.compilation = compilation


def load_program(path: str | Path) -> Compilation:
    """Like `compile_path`, for a launch: raises InvalidBot unless there is a program."""
    compilation = compile_path(path)
    if not compilation.valid:
        raise InvalidBot(compilation)
    return compilation


def compile_path(path: str | Path) -> Compilation:
    """Compile a `.bot` file, a bundle's folder or a `.botz` archive."""
    if not os.path.exists(path):
        raise BadInput(f"{path} does not exist")
    try:
        main, bundle = locate(Path(path))
        name = str(path) if main == Path(path) else str(main)
        return _compile(name, read_bytes(main), main, bundle, {})
    except Unreadable as reason:
        raise IterionError(f"cannot use {path}: {reason}") from None


def compile_source(
    text: str, path: str | Path | None = None, fragments: Mapping[Path, str] | None = None
) -> Compilation:
    """Compile text that may not be saved. What it imports or includes is found from `path`.

    `fragments` are an editor's texts of imported files, read in place of what is on disk.
    """
    main, data = Path(path) if path else None, text.encode(errors="replace")
    bundle = bundle_around(main) if main else None
    return _compile(str(path or "<source>"), data, main, bundle, fragments or {})


def _compile(
    name: str, data: bytes, path: Path | None, bundle: Bundle | None, fragments: Mapping[Path, str]
) -> Compilation:
    family = _Family(path, fragments)
    root = family.add(name, data, path, bundle)
    for member in family.members:  # grows as sub-bots are found
        nodes = member.bot.of_kind("subbot") if member.bot else []
        member.subbot_keys = {node.name: family.child(member, node) for node in nodes}
    root.subbots = family.children
    for found in in_order(family.diagnostics):
        (root.remarks if found.code in _REMARKS else root.diagnostics).append(found)
    root.source_hash = str(family.fingerprint)
    return root


class _Family:
    """A bot and the bots that it reaches through `subbot` nodes, each compiled once."""

    def __init__(self, root: Path | None, fragments: Mapping[Path, str]) -> None:
        self.fragments = fragments
        self.folder = root and root.parent.resolve()
        self.diagnostics: list[Diagnostic] = []
        self.fingerprint = Fingerprint()
        self.members: list[Compilation] = []
        self.children: dict[str, Compilation] = {}
        self.by_path: dict[Path | None, Compilation] = {}

    def add(self, name: str, data: bytes, path: Path | None, bundle: Bundle | None) -> Compilation:
        member = Compilation(name, bundle=bundle)
        self.members.append(member)
        self.by_path[path and path.resolve()] = member
        if len(data) > MAX_FILE_BYTES:
            message = f"the file is larger than {MAX_FILE_BYTES >> 20} MiB"
            self.diagnostics.append(error("E001", Span(Source(name, ""), 0, 0), message))
        elif is_yaml_form(name):
            from .yaml_form import read_workflow

            found: list[Diagnostic] = []
            member.bot = read_workflow(self.fingerprint.add(Source.of(name, data, path)), found)
            self.diagnostics += found
        else:
            self.analyse(member, self.fingerprint.add(Source.of(name, data, path)))
        return member

    def analyse(self, member: Compilation, main: Source) -> None:
        loader = Loader([], self.fingerprint, self.fragments)
        member.files = loader.files(main)
        if member.bundle:
            read_bundle(member.bundle, loader)
        bot = gather(member.files, loader, member.bundle.prompts if member.bundle else {})
        found, member.bot = loader.diagnostics, bot
        if bot is None:
            if all(mistake.severity == "warning" for mistake in found):
                hint = "add 'workflow main:' with an 'entry:' and edges"
                found.append(error("C006", Span(main, 0, 0), "no workflow found", hint))
        elif len(bot.nodes) > MAX_NODES:
            found.append(error("C327", bot.workflow.span, f"more than {MAX_NODES:,} nodes"))
        elif loader.complete:
            if main.path and (catalog := main.path.with_name(".mcp.json")).exists():
                from .mcp import project_servers

                bot.project_servers = project_servers(catalog, found)
            found += check(bot, member.bundle)
        self.diagnostics += found

    def child(self, parent: Compilation, node: Item) -> str:
        """Compiles the bot that a node runs, and returns its key."""
        written: str = node.get("source")
        if not written or written.startswith(SHARED_BUNDLE):
            return written
        try:
            key = self.find(parent, written)
        except Unreadable as reason:
            code = "C305" if written.endswith(".bot.yaml") else "C119"
            message = f"cannot use the sub-bot {quoted(written)}: {reason}"
            hint = "'source' is relative to the folder of the parent's main file"
            self.diagnostics.append(error(code, node["source"].span, message, hint))
            return written
        if parent.bot and (bot := self.children[key].bot):
            self.diagnostics += check_subbot(parent.bot, node, bot)
        return key

    def find(self, parent: Compilation, written: str) -> str:
        origin = parent.bot and parent.bot.main.path
        if not (origin and self.folder):
            raise Unreadable("the parent is not a file")
        if not os.path.exists(origin.parent / written):
            raise Unreadable("it does not exist")
        path, bundle = locate(origin.parent / written)
        if (real := path.resolve()) not in self.by_path:
            if len(self.members) > MAX_SUBBOTS:
                raise Unreadable(f"there are more than {MAX_SUBBOTS} sub-bots")
            self.add(os.path.relpath(real), read_bytes(real), real, bundle)
        key = os.path.relpath(real, self.folder)
        self.children[key] = self.by_path[real]
        return key
