{# What dbt's own materialization of snapshots needs. #}

{% macro weir__snapshot_string_as_time(timestamp) -%}
  cast({{ adapter.quote_string(timestamp) }} as timestamp)
{%- endmacro %}

{% macro weir__post_snapshot(staging_relation) %}
  {% do adapter.drop_relation(staging_relation) %}
  {% do weir_optimize(this) %}
{% endmacro %}
