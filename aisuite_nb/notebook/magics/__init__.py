"""`%chat`, `%%agent` and the magics around them, as thin commands."""
