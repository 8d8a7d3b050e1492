"""Fail if modules import each other in a cycle. Imports inside functions and for types count too."""

from graphlib import CycleError, TopologicalSorter

import grimp

if __name__ == "__main__":
    graph = grimp.build_graph("sdgraph", "sdgraph_cli", cache_dir=None)
    # flatc's class for a table that holds its own kind imports its own module.
    imports = {
        name: graph.find_modules_directly_imported_by(name) - {name} for name in graph.modules
    }
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        raise SystemExit(f"import cycle: {' -> '.join(reversed(error.args[1]))}") from None
