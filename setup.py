"""The package layout. Metadata and tool settings are in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["sdgraph", "sdgraph.*"]), "sdgraph.fbs", "sdgraph_cli"],
    package_dir={"sdgraph": "sdgraph", "sdgraph.fbs": "fbs", "sdgraph_cli": "cli"},
    package_data={"": ["py.typed", "*.desc", "*.fbs", "tflite/*.fbs", "*.tsv"]},
)
