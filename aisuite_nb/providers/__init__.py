"""Models: how to reach each, what it costs, and how its failures read."""
