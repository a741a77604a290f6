"""No modules of the package import each other, directly or through others, but for types."""

from graphlib import TopologicalSorter

import grimp


def test_no_imports_form_a_cycle():
    graph = grimp.build_graph("irscope", exclude_type_checking_imports=True, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert any(imports.values())
    TopologicalSorter(imports).prepare()  # This raises an error that lists the cycle.
