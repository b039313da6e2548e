"""Scripts for a tournament's judge. A match's marker is the start of the JSON that it is shown."""

import json
from itertools import permutations

FRUIT = ["apple", "banana", "cherry", "damson", "elder", "fig", "grape", "honeydew"]


def marker(a, b):
    return f'{{"A":{json.dumps(a, ensure_ascii=False)},"B":{json.dumps(b, ensure_ascii=False)},'


def verdict(winner, margin=90, **more):
    return {"object": {"winner": winner, "margin": margin, "reasoning": "Because."}, **more}


def preferring(best_first, margin=90, **more):
    """A judge that holds to this ranking, whichever candidate is shown first."""
    return {
        marker(a, b): [
            verdict("A" if best_first.index(a) < best_first.index(b) else "B", margin, **more)
        ]
        for a, b in permutations(best_first, 2)
    }


def shown(requests):
    """The candidates of each match among these requests, A first."""
    matches = (json.loads(r.user) for r in requests if r.user.startswith('{"A":'))
    return [(match["A"], match["B"]) for match in matches]


def tournament(*settings, candidates=FRUIT[:4], before="", workflow=""):
    """A bot whose tournament `pick` follows the node `feed`, if `before` declares one."""
    source = [f"candidates: {json.dumps(candidates)}"] if candidates else []
    lines = [
        'model: "anthropic/claude-haiku-4-5"',
        'criterion: "Which is tastier?"',
        *source,
        *settings,
    ]
    start = "entry: feed\n  feed -> pick" if " feed:" in before else "entry: pick"
    body = "\n  ".join(lines)
    return f"{before}\ntournament pick:\n  {body}\n\nworkflow main:\n  {start}\n  {workflow or 'pick -> done'}\n"
