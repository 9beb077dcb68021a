"""What must not reach a model: secrets, hidden columns and rows."""
