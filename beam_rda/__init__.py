"""Composable Apache Beam transforms for log, event and inventory pipelines."""
