"""One agent and its tools, in each runtime. Each imports only its own packages."""

import asyncio
import json
import operator
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, TypedDict

MODEL = "m"
SYSTEM_MESSAGE = "SYSTEM-worker"

# Takes intents, and gives their answers in the same order.
Batch = Callable[[list[str]], Awaitable[list[str]]]
Tool = Callable[..., Awaitable[str]]


@dataclass(frozen=True)
class Setup:
    base_url: str
    at_once: int
    is_tuned: bool
    is_streamed: bool

    def openai_options(self) -> dict[str, Any]:
        return {"base_url": self.base_url, "api_key": "unused"}

    def http_client(self) -> Any:
        """When tuned, the transport that the OpenAI SDK advises for many calls at once. It has no HTTP/2."""
        from openai import DefaultAioHttpClient, DefaultAsyncHttpxClient

        return DefaultAioHttpClient() if self.is_tuned else DefaultAsyncHttpxClient(http2=True)

    async def pool(self, child: Callable[[str], Awaitable[str]], intents: list[str]) -> list[str]:
        answers = [""] * len(intents)
        waiting = enumerate(intents)

        async def work() -> None:
            for place, intent in waiting:
                answers[place] = await child(intent)

        await asyncio.gather(*(work() for _ in range(self.at_once)))
        return answers


class MapReduce(TypedDict):
    intents: list[str]
    answers: Annotated[list[str], operator.add]


class Branch(TypedDict):
    intent: str


@asynccontextmanager
async def langgraph(setup: Setup, tools: list[Tool]) -> AsyncIterator[Batch]:
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import Send

    def new_thread() -> dict[str, Any]:
        return {"configurable": {"thread_id": uuid.uuid4().hex}, "max_concurrency": setup.at_once}

    async with AsyncSqliteSaver.from_conn_string("checkpoints.db") as checkpointer:
        model = ChatOpenAI(model=MODEL, http_async_client=setup.http_client(), **setup.openai_options())
        # As a subgraph, it takes its parent's checkpointer.
        own_checkpointer = checkpointer if setup.is_tuned else None
        agent = create_agent(model, tools, system_prompt=SYSTEM_MESSAGE, checkpointer=own_checkpointer)

        async def ask(intent: str, config: dict[str, Any] | None = None) -> str:
            given = {"messages": [{"role": "user", "content": intent}]}
            if setup.is_streamed:
                chunks = agent.astream(given, config, stream_mode="messages")
                return "".join([chunk.content async for chunk, _ in chunks if chunk.type != "tool"])
            state = await agent.ainvoke(given, config)
            return str(state["messages"][-1].content)

        async def branch(state: Branch) -> dict[str, list[str]]:
            return {"answers": [await ask(state["intent"])]}

        def branches(state: MapReduce) -> list[Any]:
            return [Send("branch", Branch(intent=intent)) for intent in state["intents"]]

        builder = StateGraph(MapReduce)
        builder.add_node(branch)
        builder.add_conditional_edges(START, branches)
        graph = builder.compile(checkpointer=checkpointer)

        async def map_reduce(intents: list[str]) -> list[str]:
            return list((await graph.ainvoke({"intents": intents}, new_thread()))["answers"])

        if setup.is_tuned:
            # The loom's durability, and no graph above the children.
            await checkpointer.conn.execute("PRAGMA synchronous = NORMAL")
            yield partial(setup.pool, lambda intent: ask(intent, new_thread()))
        else:
            yield map_reduce


@asynccontextmanager
async def openai_agents(setup: Setup, tools: list[Tool]) -> AsyncIterator[Batch]:
    import agents
    from openai import AsyncOpenAI

    async with AsyncOpenAI(http_client=setup.http_client(), **setup.openai_options()) as client:
        worker = agents.Agent(
            "worker",
            instructions=SYSTEM_MESSAGE,
            model=agents.OpenAIChatCompletionsModel(MODEL, client),
            tools=[agents.function_tool(tool) for tool in tools],
        )

        async def child(intent: str) -> str:
            if setup.is_streamed:
                run = agents.Runner.run_streamed(worker, intent)
                async for _ in run.stream_events():
                    pass
                return str(run.final_output)
            return str((await agents.Runner.run(worker, intent)).final_output)

        yield partial(setup.pool, child)


@asynccontextmanager
async def autogen(setup: Setup, tools: list[Tool]) -> AsyncIterator[Batch]:
    from autogen_agentchat.agents import AssistantAgent
    from autogen_core.tools import FunctionTool
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    lacks = dict.fromkeys(["json_output", "structured_output", "vision"], False)
    model = OpenAIChatCompletionClient(
        model=MODEL,
        model_info={"family": "unknown", "function_calling": True, **lacks},
        http_client=setup.http_client(),
        **setup.openai_options(),
    )
    functions = [FunctionTool(tool, description=tool.__doc__) for tool in tools]

    async def child(intent: str) -> str:
        # An agent holds its history, so children can't share one.
        worker = AssistantAgent(
            "worker",
            model,
            system_message=SYSTEM_MESSAGE,
            tools=functions,
            max_tool_iterations=2,
            model_client_stream=setup.is_streamed,
        )
        return str((await worker.run(task=intent)).messages[-1].content)

    yield partial(setup.pool, child)
    await model.close()


@asynccontextmanager
async def aiohttp_loop(setup: Setup, tools: list[Tool]) -> AsyncIterator[Batch]:
    import aiohttp

    [tool] = tools
    parameters = {"type": "object", "properties": {"message": {"type": "string"}}}
    function = {"name": tool.__name__, "description": tool.__doc__, "parameters": parameters}
    connector = aiohttp.TCPConnector(limit=setup.at_once)
    async with aiohttp.ClientSession(connector=connector, raise_for_status=True) as session:

        async def next_reply(history: list[Any]) -> Any:
            body = {
                "model": MODEL,
                "messages": history,
                "tools": [{"type": "function", "function": function}],
            }
            async with session.post(f"{setup.base_url}/chat/completions", json=body) as response:
                history.append((await response.json())["choices"][0]["message"])
            return history[-1]

        async def child(intent: str) -> str:
            history = [{"role": "system", "content": SYSTEM_MESSAGE}, {"role": "user", "content": intent}]
            while calls := (await next_reply(history)).get("tool_calls"):
                for call in calls:
                    result = await tool(**json.loads(call["function"]["arguments"]))
                    history.append({"role": "tool", "tool_call_id": call["id"], "content": result})
            return history[-1]["content"]

        yield partial(setup.pool, child)


RUNTIMES = {runtime.__name__: runtime for runtime in (langgraph, openai_agents, autogen, aiohttp_loop)}
