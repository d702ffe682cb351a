"""A plan of steps becomes a Beam graph, and is run."""
