"""Ready pipelines. They use only the public API."""
