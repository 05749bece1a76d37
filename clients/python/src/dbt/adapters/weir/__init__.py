"""The plugin that dbt loads for a profile of `type: weir`."""

from dbt.adapters.base.plugin import AdapterPlugin
from dbt.adapters.weir.adapter import WeirAdapter
from dbt.adapters.weir.connections import WeirCredentials
from dbt.include.weir import PACKAGE_PATH

Plugin = AdapterPlugin(WeirAdapter, WeirCredentials, PACKAGE_PATH)  # type: ignore[arg-type]
