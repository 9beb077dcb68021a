"""What code may have read of a hidden column, and whether that can reach its output.

Code is run on descriptions of values, not on values. Each rule says what is known to be harmless,
and whatever no rule covers is secret.
"""
