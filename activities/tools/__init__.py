"""The tools that agents and tool nodes call."""

from .named import call_named_tool

__all__ = ["call_named_tool"]
