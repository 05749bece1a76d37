{# Views and tables, each replaced in place by one statement. #}

{% materialization view, adapter='weir' %}
  {% set relation = this.incorporate(type='view') %}
  {% do weir_start() %}
  {% do weir_replace(relation, sql) %}
  {{ return(weir_finish(relation)) }}
{% endmaterialization %}

{% materialization table, adapter='weir' %}
  {% set relation = this.incorporate(type='table') %}
  {% do weir_start() %}
  {% do weir_replace(relation, sql) %}
  {{ return(weir_finish(relation)) }}
{% endmaterialization %}

{% materialization materialized_view, adapter='weir' %}
  {% do exceptions.raise_compiler_error('Weir has no materialized views: use a table or an incremental model') %}
{% endmaterialization %}

{% materialization streaming_table, adapter='weir' %}
  {% do exceptions.raise_compiler_error('Weir has no streaming tables: use an incremental model') %}
{% endmaterialization %}
