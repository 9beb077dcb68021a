"""`%chat`, `%%agent` and the magics around them: from a typed line to a reply."""
