"""What `make lint` cannot say about imports."""

import grimp


def test_no_import_circle_outside_the_ir():
    """Imports inside functions, and those that only serve annotations, count too."""
    graph = grimp.build_graph("warpfold", cache_dir=None)
    in_circles = {
        module
        for module in graph.modules
        for imported in graph.find_modules_directly_imported_by(module)
        if graph.chain_exists(importer=imported, imported=module)
    }
    assert {module.split(".")[1] for module in in_circles} == {"ir"}
