"""A scripted stand-in for model providers, bound to 127.0.0.1. Standard library only.

It answers POST on any path ending in /messages (Anthropic), /chat/completions or
/responses (OpenAI), streaming or not, so a base URL works with or without /v1.

A script maps a marker to a list of replies:

    {"@plan@": [{"error": 529, "retry_after": 1}, {"object": {"ok": true}}]}

The first marker found in the request's system or user text wins ("" matches anything).
Each request takes that marker's next reply, and the last reply repeats for ever. A request
that matches no marker gets HTTP 400. Keys of a reply:

    object       structured result, delivered the way the request asks for it: as a call of
                 the forced tool, as JSON text under a native output format, as a call of an
                 offered output tool, or else as plain JSON text
    text         plain text, delivered as is whatever the request asks for
    tool_calls   [{"name": ..., "input": {...}}], optionally together with text; an input that is
                 a string is sent as it is, so it need not be JSON
    thinking     reasoning that comes before the reply, signed or encrypted as the API has it
    stop         the stop reason, in the API's own words
    cut          true: the stream ends before it gives its stop reason
    error        HTTP status; with message, code and retry_after (seconds)
    in_stream    true: the error comes as an event, after the stream has begun
    delay        seconds to wait
    usage        {"input": n, "output": n, "cached": n} tokens; 10, 5 and 0 by default
    times        serve this reply that many times before moving on
"""

from .server import FakeModels

__all__ = ["FakeModels"]
