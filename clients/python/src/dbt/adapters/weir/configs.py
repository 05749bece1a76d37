"""Find the configs of dbt-databricks that Weir cannot honour."""

from collections.abc import Mapping
from typing import Any

from dbt_common.exceptions import DbtConfigError

# Without these, a table would hold or show other rows than its project says.
REFUSED = {
    "options": "a Delta table has none; use tblproperties",
    "row_filter": "Weir has no row filters; filter in a view",
    "persist_constraints": "declare constraints in an enforced contract instead",
}

WITHOUT_EFFECT = {
    "auto_liquid_cluster": "name the columns in liquid_clustered_by",
    "buckets": "a Delta table has no buckets",
    "clustered_by": "a Delta table has no buckets; use liquid_clustered_by",
    "databricks_tags": "Weir has no tags",
    "grants": "in Weir only an admin grants, and a rebuilt table keeps its grants",
}


def refuse_unsupported(config: Mapping[str, Any], columns: Mapping[str, Any]) -> None:
    for name, reason in REFUSED.items():
        if config.get(name):
            raise DbtConfigError(f"The config {name} is not supported: {reason}")
    for name, only in [("file_format", "delta"), ("table_format", "default")]:
        if str(config.get(name) or only).lower() != only:
            raise DbtConfigError(
                f"{name}: {config.get(name)} is not supported: Weir writes only Delta tables"
            )
    for name, column in columns.items():
        described = column.to_dict()
        if described.get("column_mask") or (described.get("config") or {}).get("column_mask"):
            raise DbtConfigError(f"The column_mask of {name} is not supported: mask the column in a view")


def warnings_for(config: Mapping[str, Any]) -> list[str]:
    found = [f"{name} has no effect: {why}" for name, why in WITHOUT_EFFECT.items() if config.get(name)]
    if config.get("zorder") and config.get("liquid_clustered_by"):
        found.append("zorder has no effect beside liquid_clustered_by")
    return found
