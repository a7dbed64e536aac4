"""Puts an LLM agent on each row of a DataFrame, within a budget, and never pays twice.

agent = convoke.Agent(model="openai/gpt-6-luna", labels=["billing", "delivery", "other"])
table = agent.batch(frame, "Which team should handle this? {{ text }}", max_cost=5)
"""

from ._agent import Agent, Pipeline, agent, pipeline
from ._native import Error, __version__
from ._results import Estimate, Run, Usage
from ._tools import Tool, tool
from ._work import configure

__all__ = [
    "Agent",
    "Error",
    "Estimate",
    "Pipeline",
    "Run",
    "Tool",
    "Usage",
    "__version__",
    "agent",
    "configure",
    "pipeline",
    "tool",
]
