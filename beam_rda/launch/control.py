"""The steps that open blocks, branch and loop."""
