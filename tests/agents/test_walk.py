import aisuite_nb as ai
from aisuite_nb.agents.walk import agents_within, models_within, walk_tools


def test_agents_that_call_each_other_are_entered_once():
    spare = ai.ModelConfig(fallback_model="mock:spare")
    helper = ai.Agent(name="helper", model="mock:b", model_config=spare, tools=[[len]])
    wrapped = ai.agent_tool(helper)
    lead = ai.Agent(name="lead", model="mock:a", tools=[wrapped, abs])
    helper.tools.append(lead)
    assert list(walk_tools(lead)) == [lead, wrapped, abs, len, lead]
    assert [agent.name for agent in agents_within(lead)] == ["lead", "helper"]
    assert models_within(lead) == ["mock:a", "mock:b", "mock:spare"]
