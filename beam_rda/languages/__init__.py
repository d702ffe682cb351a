"""Small languages: text in, Polars expressions or plans out. Nothing here imports Beam."""
