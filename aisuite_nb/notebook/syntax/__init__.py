"""A magic as it is typed: its flags, its prompt, and what is wrong with either."""
