"""The one gate. `run.run_call` takes a call from its arguments to its result, with no loop."""
