"""LLM agents inside Jupyter."""
