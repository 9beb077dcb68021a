"""Scripts that stand in for a model where the small real one is too weak, or must act on cue.

A script is not a model. It does the same job whatever you ask, and its replies are labelled
"scripted". The calls that it makes really run.
"""

from aisuite_nb import mock
from IPython import get_ipython

LOOK = """import pandas as pd

sorted(set(pd.read_csv("data/orders.csv")["city"]))"""

CLEAN = """# Clean the orders
import pandas as pd

orders = pd.read_csv("data/orders.csv").drop_duplicates().dropna(subset="amount")
orders["city"] = orders["city"].str.title()
orders.groupby("city")["amount"].agg(["count", "sum"])"""

CHART = """# Chart the amounts
import plotly.express as px

chart = px.box(orders, x="amount", y="city", points="all", hover_data="order")
chart.update_layout(height=240, margin={"t": 25, "b": 10})"""

PRICES = """prices = pd.to_numeric(basket["price"])
prices.sum()"""


def script(name, *steps):
    """Define mock:NAME, which takes these steps from the first, and takes no follow-up."""

    def next_step(request):
        roles = [message["role"] for message in request.messages]
        taken = roles[::-1].index("user")
        if "tool" in roles[: len(roles) - taken]:
            return "I am only a script, and cannot read your reply. For that, use a live model."
        results = request.messages[len(roles) - taken :]
        if any(result.get("meta", {}).get("state") in ("denied", "error") for result in results):
            return "That call was denied or failed, so I have stopped. Run the cell to start again."
        return steps[sum(result["role"] == "tool" for result in results)]

    mock.script(name, next_step)


def allow_if_unattended():
    """Under nbclient nobody can click Approve, so allow the recorded code, and no other."""
    shell = get_ipython()
    if not shell.kernel.get_parent()["content"]["allow_stdin"]:
        tools = ("run_python", "read_cells", "insert_cell", "edit_cell")
        shell.run_line_magic("chat_config", f"--strict --allow {' --allow '.join(tools)}")


script(
    "analyst",
    mock.call("run_python", code=LOOK),
    mock.call("insert_cell", source=CLEAN),
    mock.call("insert_cell", source=CHART),
    "The three cities were spelt in eight ways. I mended that, and dropped 5 repeated orders and 4 "
    "with no amount. The two cells below do it all.",
)

script(
    "mender",
    mock.call("read_cells", ids=["total"]),
    mock.call("edit_cell", id="total", source=PRICES),
    "The prices were text, so `sum` joined them. The cell now turns them into numbers first.",
)


def repeating(name, call):
    """Define mock:NAME, which makes one call for a prompt, and then repeats what it was told."""

    def next_step(request):
        last = request.messages[-1]
        if last["role"] == "tool":
            return f"I was told:\n\n```text\n{last['content'].strip()}\n```"
        return call(last["content"])

    mock.script(name, next_step)


STAYS = {"data": "patients", "columns": ["days"], "statistics": ["mean", "max"], "by": ["ward"]}
repeating("repeater", lambda prompt: mock.call("run_python", code=prompt))
repeating("statistician", lambda prompt: mock.call("aggregate", **STAYS))
