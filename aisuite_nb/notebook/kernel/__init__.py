"""All use of Jupyter's private parts: clicks in a running cell, the page, and captured outputs."""
