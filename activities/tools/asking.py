"""Tools that ask a person. The conversation pauses for them and supplies what they return."""

from .bench import Bench
from .definitions import tool


@tool("Ask the person in charge a question, and wait for the answer.")
def ask_user(
    bench: Bench,
    question: str,
    options: tuple[dict[str, str] | str, ...] = (),
    allow_free_text: bool = True,
) -> str:
    return "Nobody can be asked here."


@tool("Ask the person in charge a question, and go on working. The answer arrives as a message.")
def ask_user_async(
    bench: Bench,
    question: str,
    options: tuple[dict[str, str] | str, ...] = (),
    allow_free_text: bool = True,
) -> str:
    return "The question is posted. Go on; call await_answers if you cannot without its answer."


@tool("Wait until every question that you posted is answered.")
def await_answers(bench: Bench) -> str:
    return "No question is open. Any answers that you have not seen yet follow."
