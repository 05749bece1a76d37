{# The steps that the materializations share. #}

{# Takes the place of dbt's own, which sends a COMMIT before the hooks that are outside the transaction. #}
{% macro run_hooks(hooks, inside_transaction=True) %}
  {% for hook in hooks if hook.get('transaction', true) == inside_transaction %}
    {% set hook_sql = render(hook.get('sql')) | trim %}
    {% if hook_sql %}
      {% call statement() %}{{ hook_sql }}{% endcall %}
    {% endif %}
  {% endfor %}
{% endmacro %}

{% macro weir_start() %}
  {% do run_hooks(pre_hooks, inside_transaction=false) %}
  {% do run_hooks(pre_hooks) %}
{% endmacro %}

{% macro weir_finish(relation) %}
  {% do persist_docs(relation, model) %}
  {% if relation.is_table %}{% do weir_optimize(relation) %}{% endif %}
  {% do run_hooks(post_hooks) %}
  {% do run_hooks(post_hooks, inside_transaction=false) %}
  {{ return({'relations': [relation]}) }}
{% endmacro %}

{# A view cannot replace a table, nor a table a view. The old one goes only once the query is known to be valid. #}
{% macro weir_replace(relation, query) %}
  {% set create = get_create_view_as_sql(relation, query) if relation.is_view else create_table_as(false, relation, query) %}
  {% set existing = load_cached_relation(relation) %}
  {% if existing and existing.type != relation.type %}
    {% do get_column_schema_from_query(query, weir_header()) %}
    {% do adapter.drop_relation(existing) %}
  {% endif %}
  {% call statement('main') %}{{ create }}{% endcall %}
{% endmacro %}

{% macro weir_is_on(value) %}
  {{ return(value | string | lower == 'true') }}
{% endmacro %}

{% macro weir_optimize(relation) %}
  {% set skips = [config.get('skip_optimize'), var('DATABRICKS_SKIP_OPTIMIZE', false), var('databricks_skip_optimize', false)] %}
  {% if 'true' not in skips | map('lower') %}
    {% if config.get('liquid_clustered_by') %}
      {% do run_query('optimize ' ~ relation) %}
    {% elif config.get('zorder') %}
      {% do run_query('optimize ' ~ relation ~ ' zorder by (' ~ weir_columns_of('zorder') | join(', ') ~ ')') %}
    {% endif %}
  {% endif %}
{% endmacro %}
