"""beam_rda beside its peers. Run each module with `python -m benchmarks.NAME` on an idle machine."""
