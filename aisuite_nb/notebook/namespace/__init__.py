"""The agent's contact with the user's variables: running code, and telling a model of them."""
