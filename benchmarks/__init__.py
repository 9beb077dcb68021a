"""Speed as ratios taken in one run. `make bench` runs them; docs/performance.md has the method."""
