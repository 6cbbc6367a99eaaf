def list_known() -> None:
    """List the workloads, scenarios and products that ship with the harness."""
    from tabulate import tabulate

    from harness.plan.catalogue import CATALOGUE, GROUPS
    from harness.plan.files import SHIPPED, read_toml, shipped_names
    from harness.plan.products import PRODUCTS, Product
    from harness.plan.scenarios import ScenarioFile

    scenarios = {name: read_toml(SHIPPED / f"{name}.toml", ScenarioFile) for name in shipped_names(SHIPPED)}
    products = [Product(name, {}) for name in shipped_names(PRODUCTS)]
    groups = {name: group for group, names in GROUPS.items() for name in names}
    tables: dict[tuple[str, ...], list[tuple[str, ...]]] = {
        ("Workload", "Group", "On a GPU", "At full size"): [
            (name, groups.get(name, ""), entry.gpu_dtype, entry.description) for name, entry in CATALOGUE.items()
        ],
        ("Scenario", "Mode", "What it is"): [
            (name, file.mode or "none", file.description) for name, file in scenarios.items()
        ],
        ("Product", "Modes", "What it is"): [(each.name, ", ".join(each.modes), each.description) for each in products],
    }
    print("\n\n".join(tabulate(rows, headers) for headers, rows in tables.items()))
