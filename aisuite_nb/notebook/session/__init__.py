"""What the magics keep between cells: settings, threads and servers."""
