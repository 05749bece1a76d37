{# A seed is uploaded as text, and cast into its table in one commit. #}

{% materialization seed, adapter='weir' %}
  {% set relation = this.incorporate(type='table') %}
  {% set existing = load_cached_relation(relation) %}
  {% if existing and existing.is_view %}
    {% do exceptions.raise_compiler_error("Cannot seed to '" ~ existing ~ "', it is a view") %}
  {% endif %}
  {% set seed = load_agate_table() %}
  {% do store_result('agate_table', response='OK', agate_table=seed) %}
  {% do weir_start() %}

  {% set definition, values = [], [] %}
  {% for name in seed.column_names %}
    {% set type = (config.get('column_types') or {}).get(name) or adapter.convert_type(seed, loop.index0) %}
    {% do definition.append(adapter.quote(name) ~ ' ' ~ type) %}
    {% do values.append('cast(c' ~ loop.index0 ~ ' as ' ~ type ~ ') as ' ~ adapter.quote(name)) %}
  {% endfor %}
  {% set stage = relation.incorporate(path={'identifier': relation.identifier ~ '__dbt_seed'}) %}
  {% set create = weir_replace_table(relation, 'select ' ~ values | join(', ') ~ ' from ' ~ stage, definition | join(',\n  ')) %}
  {% do adapter.load_seed(seed, stage, create) %}

  {% set code, count = 'CREATE' if should_full_refresh() else 'INSERT', seed.rows | length %}
  {% call noop_statement('main', code ~ ' ' ~ count, code, count) %}{{ create }}{% endcall %}
  {{ return(weir_finish(relation)) }}
{% endmaterialization %}
