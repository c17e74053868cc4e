def listing() -> None:
    """Show the benchmarks, suites and models."""
    from gnnbench.spec import catalog
    from gnnbench.spec.models import BUILT_IN

    files = {name: catalog.read_yaml(file) for name, file in catalog.shipped().items()}
    suites = {name: content for name, content in files.items() if catalog.is_suite(content)}
    print("Benchmarks")
    for name, content in files.items():
        if name not in suites:
            print(f"  {name:21}{content['task']:7}{content['description']}")
    print("\nSuites")
    for name, content in suites.items():
        print(f"  {name:21}{content['description']}")
    print("\nModels")
    for name, entry in BUILT_IN.items():
        print(f"  {name:21}{', '.join(entry.tasks):19}{entry.summary}")
    print("\nYour own: --models ./my.py:MyNet, package.module:MyConv or pyg:ChebConv")
