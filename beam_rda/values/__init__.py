"""What a cell is: its types, its text, and the names that reach it. Nothing here imports Beam."""
