"""What a turn changed in variables, files and cells, and how to take it back."""
