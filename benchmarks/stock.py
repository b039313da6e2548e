"""What a user would write by hand: one activity per step, on a worker with default settings."""

import asyncio
import sys
from datetime import timedelta
from pathlib import Path

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker

QUEUE = "stock"
TIMEOUT = timedelta(minutes=5)
READ_FILE = {"name": "read_file", "input_schema": {"type": "object"}}
clients = {}


@activity.defn
async def shell(command: str) -> str:
    process = await asyncio.create_subprocess_exec("bash", "-c", command, stdout=-1)
    return (await process.communicate())[0].decode()


@activity.defn
async def call_model(messages: list) -> list:
    async with clients["anthropic"].messages.stream(
        model="claude-sonnet-4-6", max_tokens=8192, messages=messages, tools=[READ_FILE]
    ) as stream:
        reply = await stream.get_final_message()
    return [block.model_dump(exclude_none=True) for block in reply.content]


@activity.defn
async def read_file(path: str) -> str:
    return Path(path).read_text()


@workflow.defn
class Steps:
    @workflow.run
    async def run(self, count: int) -> None:
        for number in range(count):
            await workflow.execute_activity(shell, f"echo {number}", start_to_close_timeout=TIMEOUT)


@workflow.defn
class Agent:
    @workflow.run
    async def run(self, prompt: str) -> None:
        messages = [{"role": "user", "content": prompt}]
        while True:
            reply = await workflow.execute_activity(
                call_model, messages, start_to_close_timeout=TIMEOUT
            )
            if not (calls := [block for block in reply if block["type"] == "tool_use"]):
                return
            texts = await asyncio.gather(
                *(
                    workflow.execute_activity(
                        read_file, call["input"]["path"], start_to_close_timeout=TIMEOUT
                    )
                    for call in calls
                )
            )
            results = [
                {"type": "tool_result", "tool_use_id": call["id"], "content": text}
                for call, text in zip(calls, texts, strict=True)
            ]
            messages += [
                {"role": "assistant", "content": reply},
                {"role": "user", "content": results},
            ]


async def main(address):
    import anthropic

    clients["anthropic"] = anthropic.AsyncAnthropic()
    client = await Client.connect(address)
    activities = [shell, call_model, read_file]
    await Worker(client, task_queue=QUEUE, workflows=[Steps, Agent], activities=activities).run()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
