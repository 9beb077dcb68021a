"""The tools that read and change files, within the folders that they were given."""
