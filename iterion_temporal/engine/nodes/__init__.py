"""One function for each kind of node. It returns the output, or raises Waiting or NodeError."""

from typing import assert_never

from ...lang import ir
from ..here import Here
from .agents import run_agent
from .humans import run_human
from .plain import run_await_answers, run_compute, run_emit, run_end, run_wait
from .routers import run_router
from .subbots import run_subbot
from .tools import run_tool
from .tournaments import run_tournament


def run_node(here: Here) -> ir.JsonObject:
    match node := here.node:
        case ir.Agent():
            return run_agent(here, node)
        case ir.Tool():
            return run_tool(here, node)
        case ir.Router():
            return run_router(here, node)
        case ir.Human():
            return run_human(here, node)
        case ir.Compute():
            return run_compute(here, node)
        case ir.Subbot():
            return run_subbot(here, node)
        case ir.Emit():
            return run_emit(here, node)
        case ir.Wait():
            return run_wait(here, node)
        case ir.AwaitAnswers():
            return run_await_answers(here, node)
        case ir.Tournament():
            return run_tournament(here, node)
        case ir.End():
            return run_end(here, node)
        case _:
            assert_never(node)
