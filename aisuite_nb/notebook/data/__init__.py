"""The agent's contact with the user's data: running code, attachments, undo and batches."""
