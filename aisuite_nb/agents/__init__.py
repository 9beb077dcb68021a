"""Agents, threads and the one loop."""
