"""Who may run what: policies, modes and rules."""
