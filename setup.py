"""What Beam's --setup_file stages. The metadata is in pyproject.toml."""

from setuptools import setup

setup()
