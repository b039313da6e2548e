"""Make room in a long conversation, without a model call. The node's prompt is never shortened."""

from ..messages import Message, from_user
from .conversation import Conversation

_OPENING = "To save room, the earlier part of this conversation was replaced by this outline:"
_LINE, _SHORTEST_RESULT = 200, 1_000


def estimated_tokens(conversation: Conversation) -> int:
    characters = len(conversation.charter.system) + sum(m.size for m in conversation.messages)
    return max(characters // 4, conversation.progress.context_tokens)


def compact(conversation: Conversation, keep: int, reminder: str, urgent: bool) -> bool:
    """Outline all but the last `keep` messages. False if that would gain too little.

    When it is `urgent`, because the provider refused the conversation, recent results shrink too.
    """
    messages, task = conversation.messages, conversation.progress.task
    start = max(task + 1, len(messages) - keep)
    while start < len(messages) and messages[start].role == "tool":
        start -= 1  # a result stays with its call
    older, recent = messages[:task] + messages[task + 1 : start], messages[start:]
    if urgent:
        recent = [_halved(message) if message.role == "tool" else message for message in recent]
    room = min(sum(message.size for message in older) // 4, 40_000)
    outline = [from_user(f"\n\n{_outline(older, room)}\n\n{reminder}".rstrip())] if older else []
    shorter = [messages[task], *outline, *recent]
    before, after = (sum(message.size for message in each) for each in (messages, shorter))
    if after >= before * (1 if urgent else 0.9):
        return False
    conversation.rewrite(shorter)
    conversation.advance(task=0, context_tokens=0)
    return True


def _outline(messages: list[Message], room: int) -> str:
    """The latest lines that fit. What people said comes first, and is kept whole if it can be."""
    asked = {call.id for m in messages for call in m.calls if call.name.startswith("ask_user")}
    lines: list[tuple[bool, str]] = []
    for message in messages:
        if (text := message.text.strip()).startswith(_OPENING):
            earlier = text.splitlines()[1:]
            lines += [(line.startswith("- user:"), line) for line in earlier if line[:2] == "- "]
        elif message.role == "user" or message.call_id in asked:
            lines.append((True, f"- user: {_one_line(text, 20 * _LINE)}"))
        elif text:
            who = "error" if message.failed else "result" if message.role == "tool" else "you"
            lines.append((False, f"- {who}: {_one_line(text, _LINE)}"))
        lines += [(False, f"- {c.name} {_one_line(c.arguments, _LINE)}") for c in message.calls]
    kept = []
    for index in sorted(range(len(lines)), key=lambda i: (lines[i][0], i), reverse=True):
        if len(lines[index][1]) <= room:
            kept.append(index)
            room -= len(lines[index][1])
    return "\n".join([_OPENING, *(lines[index][1] for index in sorted(kept))])


def _one_line(text: str, length: int) -> str:
    return " ".join(text[:length].split()) + ("…" if len(text) > length else "")


def _halved(result: Message) -> Message:
    if len(text := result.text) <= _SHORTEST_RESULT:
        return result
    end = len(text) // 4
    shorter = f"{text[:end]}\n[… cut to fit the context window …]\n{text[-end:]}"
    return result.model_copy(update={"parts": (shorter,)})
