"""Plain data, and the bridge between blocking and async code."""
