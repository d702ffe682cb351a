"""File sources and sinks, and datasets."""
