"""Kernels that ship with Tilewright, and those that other packages offer."""

BUILT_IN = {
    "smm": "tilewright_worker.kernels.smm:smm",
    "triton-matmul": "tilewright_worker.kernels.triton_matmul:triton_matmul",
    "pallas-matmul": "tilewright_worker.kernels.pallas_matmul:pallas_matmul",
}
VERSIONS = {
    "smm": "0c8d1d35c73229ec",
    "triton-matmul": "8799e3d76365e8ab",
    "pallas-matmul": "878687e3ccd46e1d",
}
"""Results are stored under these. Change one only when some config comes to run other code."""

GROUP = "tilewright.kernels"


def installed() -> dict[str, list[str]]:
    """Each name in the entry-point group, with every `module:attribute` that claims it."""
    # Imported late: every command loads this module, and few need to search the packages.
    from importlib.metadata import entry_points

    found: dict[str, set[str]] = {}
    for point in entry_points(group=GROUP):
        if point.name not in BUILT_IN:
            found.setdefault(point.name, set()).add("".join(point.value.partition("[")[0].split()))
    return {name: sorted(places) for name, places in sorted(found.items())}
