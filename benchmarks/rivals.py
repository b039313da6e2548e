"""A loop of shell steps on other frameworks. Prints the seconds that it took, after a warm-up.

python rivals.py FRAMEWORK STEPS [TEMPORAL_ADDRESS]
"""

import asyncio
import subprocess
import sys
import time
import uuid
from datetime import timedelta
from typing import TypedDict

from temporalio import workflow


class State(TypedDict):
    left: int


def shell(state: State) -> State:
    subprocess.run(["bash", "-c", f"echo {state['left']}"], capture_output=True, check=True)
    return {"left": state["left"] - 1}


async def shell_activity(state: State) -> State:
    return await asyncio.to_thread(shell, state)


def again(state):
    return "step" if state["left"] else "__end__"


async def again_in_workflow(state):
    return again(state)


def loop_graph(step, route, **options):
    from langgraph.graph import StateGraph

    graph = StateGraph(State).add_node("step", step, **options)
    return graph.add_edge("__start__", "step").add_conditional_edges("step", route)


def timed(run, steps):
    run(5)
    started = time.perf_counter()
    run(steps)
    return time.perf_counter() - started


def on_langgraph(steps):
    from langgraph.checkpoint.sqlite import SqliteSaver

    with SqliteSaver.from_conn_string("langgraph.db") as saver:
        graph = loop_graph(shell, again).compile(checkpointer=saver)

        def run(count):
            config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 10**6}
            graph.invoke({"left": count}, config, durability="sync")

        return timed(run, steps)


def on_dbos(steps):
    from dbos import DBOS

    DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.db", "log_level": "ERROR"})
    step = DBOS.step()(shell)

    @DBOS.workflow()
    def run(count):
        for left in range(count):
            step({"left": left})

    DBOS.launch()
    try:
        return timed(run, steps)
    finally:
        DBOS.destroy()


@workflow.defn(sandboxed=False)
class Graph:
    @workflow.run
    async def run(self, count: int) -> None:
        from temporalio.langgraph import graph

        await graph("loop").compile().ainvoke({"left": count}, {"recursion_limit": 10**6})


async def on_temporal_langgraph(steps, address):
    from temporalio.client import Client
    from temporalio.langgraph import LangGraphPlugin
    from temporalio.worker import Worker

    metadata = {"execute_in": "activity", "start_to_close_timeout": timedelta(minutes=5)}
    graph = loop_graph(shell_activity, again_in_workflow, metadata=metadata)
    client, plugins = await Client.connect(address), [LangGraphPlugin(graphs={"loop": graph})]
    async with Worker(client, task_queue="graph", workflows=[Graph], plugins=plugins):
        for count in (5, steps):
            started = time.perf_counter()
            await client.execute_workflow(Graph.run, count, id=uuid.uuid4().hex, task_queue="graph")
        return time.perf_counter() - started


if __name__ == "__main__":
    import rivals  # the plugin refuses nodes that are defined in __main__

    name, steps = sys.argv[1], int(sys.argv[2])
    if name == "temporalio-langgraph":
        print(asyncio.run(rivals.on_temporal_langgraph(steps, sys.argv[3])))
    else:
        print({"langgraph": rivals.on_langgraph, "dbos": rivals.on_dbos}[name](steps))
