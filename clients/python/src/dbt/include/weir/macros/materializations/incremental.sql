{# Incremental models: the model becomes a temporary view, which a strategy writes in one commit. #}

{% materialization incremental, adapter='weir' %}
  {# dbt does not call the hook for a batch. #}
  {% if model.batch %}{% do adapter.pre_model_hook(config) %}{% endif %}
  {% set relation = this.incorporate(type='table') %}
  {% set existing = load_cached_relation(relation) %}
  {% set strategy = adapter.get_incremental_strategy_macro(context, config.get('incremental_strategy') or 'merge') %}
  {% do weir_start() %}

  {% if not existing or existing.is_view or should_full_refresh() %}
    {% do weir_replace(relation, sql) %}
  {% else %}
    {% set source = make_temp_relation(relation) %}
    {% do run_query(create_table_as(true, source, sql)) %}
    {% set applies_config = config.get('incremental_apply_config_changes') | lower != 'false' %}
    {% if applies_config %}{% do weir_apply_properties(relation) %}{% endif %}
    {% set on_schema_change = incremental_validate_on_schema_change(config.get('on_schema_change')) %}
    {% set columns = process_schema_changes(on_schema_change, source, relation) %}
    {% if applies_config %}
      {% do weir_apply_clustering(relation) %}
      {% if weir_has_contract() %}{% do adapter.apply_contract(relation, model) %}{% endif %}
    {% endif %}
    {% set statements = strategy({
      'target_relation': relation,
      'temp_relation': source,
      'unique_key': config.get('unique_key'),
      'dest_columns': columns or adapter.get_columns_in_relation(relation),
      'incremental_predicates': weir_as_list(config.get('predicates') or config.get('incremental_predicates')),
    }) %}
    {% for text in weir_as_list(statements) %}
      {% call statement('setting' if text.startswith('set ') else 'main') %}{{ text }}{% endcall %}
    {% endfor %}
    {% do adapter.drop_relation(source) %}
  {% endif %}
  {{ return(weir_finish(relation)) }}
{% endmaterialization %}

{% macro weir_apply_properties(relation) %}
  {% if config.get('tblproperties') %}
    {% set stored, changed = adapter.table_properties(relation), {} %}
    {% for name, value in config.get('tblproperties').items() %}
      {% if name not in stored or adapter.quote_string(stored[name]) != adapter.quote_string(value) %}
        {% do changed.update({name: value}) %}
      {% endif %}
    {% endfor %}
    {% if changed %}{% do run_query('alter table ' ~ relation ~ ' set' ~ weir_properties_clause(changed)) %}{% endif %}
  {% endif %}
{% endmacro %}

{% macro weir_apply_clustering(relation) %}
  {% set wanted = weir_columns_of('liquid_clustered_by') %}
  {% if weir_plain(wanted) != weir_plain(adapter.table_detail(relation).clustering_columns)
      and (wanted or not config.get('auto_liquid_cluster')) %}
    {% do run_query('alter table ' ~ relation ~ ' cluster by ' ~ ('(' ~ wanted | join(', ') ~ ')' if wanted else 'none')) %}
  {% endif %}
{% endmacro %}

{# Takes the place of dbt's own, to which a name in another case is another column. #}
{% macro diff_columns(source_columns, target_columns) %}
  {% set known, others = target_columns | map(attribute='name') | map('lower') | list, [] %}
  {% for column in source_columns if column.name | lower not in known %}{% do others.append(column) %}{% endfor %}
  {{ return(others) }}
{% endmacro %}
