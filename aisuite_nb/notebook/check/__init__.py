"""Run a notebook in a fresh kernel, and compare: `%chat_check`, its tool and `aisuite-nb check`."""
