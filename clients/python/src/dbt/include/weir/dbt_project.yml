# The macros of the adapter, as the project that dbt loads them from.
name: dbt_weir
version: 0.1.0
config-version: 2
macro-paths: [macros]
