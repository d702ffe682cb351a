"""Tests of pipelines, written in YAML: the rows that go in, and the rows that must come out."""
