{# Create, change and drop tables, views and functions. #}

{% macro weir_as_list(value) %}
  {{ return([] if not value else [value] if value is string else value | list) }}
{% endmacro %}

{% macro weir_quoted(names) %}
  {% set quoted = [] %}
  {% for name in names %}{% do quoted.append(adapter.quote(name)) %}{% endfor %}
  {{ return(quoted | join(', ')) }}
{% endmacro %}

{# The names of a config, as they compare with those of a table. #}
{% macro weir_plain(names) %}
  {{ return(weir_as_list(names) | map('trim') | map('trim', '`') | map('lower') | list) }}
{% endmacro %}

{% macro weir_columns_of(name) %}
  {% set columns = weir_as_list(config.get(name)) | join(',') %}
  {{ return(columns.split(',') | map('trim') | list if columns else []) }}
{% endmacro %}

{% macro weir_properties_clause(properties) -%}
  {%- if properties %}
tblproperties (
    {%- for name, value in properties.items() -%}
      {{ adapter.quote_string(name) }} = {{ adapter.quote_string(value) }}{{ ', ' if not loop.last }}
    {%- endfor -%}
  )
  {%- endif -%}
{%- endmacro %}

{% macro weir_comment_clause() -%}
  {%- if config.persist_relation_docs() and model.description %}
comment {{ adapter.quote_string(model.description) }}
  {%- endif -%}
{%- endmacro %}

{% macro weir_location_clause(relation) -%}
  {%- if config.get('location_root') -%}
    {%- set folders = [relation.database, relation.schema] if config.get('include_full_name_in_path') else [] -%}
    {%- set path = [config.get('location_root').rstrip('/')] + folders + [relation.identifier] %}
location {{ adapter.quote_string(path | join('/')) }}
  {%- endif -%}
{%- endmacro %}

{# One statement, so that a failure leaves the old table, and a reader never sees an empty one. #}
{% macro weir_replace_table(relation, sql, definition=none) -%}
create or replace table {{ relation }}
  {%- if definition %} (
  {{ definition }}
)
  {%- endif %}
using delta
  {%- if config.get('partition_by') %}
partitioned by ({{ weir_quoted(weir_columns_of('partition_by')) }})
  {%- endif %}
  {%- if config.get('liquid_clustered_by') %}
cluster by ({{ weir_columns_of('liquid_clustered_by') | join(', ') }})
  {%- endif %}
  {{- weir_location_clause(relation) }}
  {{- weir_comment_clause() }}
  {{- weir_properties_clause(config.get('tblproperties')) }}
as
{{ sql }}
{%- endmacro %}

{% macro weir_header() -%}
  {%- set header = (config.get('sql_header') or '') | trim -%}
  {%- if header %}{{ header }}{{ '' if header.endswith(';') else '\n;' }}
{% endif -%}
{%- endmacro %}

{% macro weir_has_contract() %}
  {{ return(config.get('contract') and config.get('contract').enforced) }}
{% endmacro %}

{% macro weir__create_table_as(temporary, relation, sql) -%}
  {%- if weir_has_contract() %}{% do get_assert_columns_equivalent(sql) %}{% endif -%}
  {{ weir_header() }}
  {%- if temporary -%}
create or replace temporary view {{ adapter.quote(relation.identifier) }} as
{{ sql }}
  {%- elif weir_has_contract() -%}
    {%- set contract = adapter.contract_of(model) -%}
    {%- set ordered = 'select ' ~ weir_quoted(contract.types) ~ ' from (\n' ~ sql ~ '\n) as model_subq' -%}
    {{ weir_replace_table(relation, ordered, contract.definition()) }}
  {%- else -%}
    {{ weir_replace_table(relation, sql) }}
  {%- endif -%}
{%- endmacro %}

{% macro weir__create_view_as(relation, sql) -%}
  {%- if weir_has_contract() %}{% do get_assert_columns_equivalent(sql) %}{% endif -%}
  {{ weir_header() -}}
create or replace view {{ relation }}
  {%- if config.persist_column_docs() and model.columns -%}
    {%- set names = get_column_schema_from_query(sql, weir_header()) | map(attribute='name') | list -%}
    {%- set comments = weir_column_comments(validate_doc_columns(relation, model.columns, names)) %} (
    {%- for name in names %}
  {{ adapter.quote(name) }}
      {%- if comments.get(name | lower) %} comment {{ adapter.quote_string(comments[name | lower]) }}{% endif -%}
      {{ ',' if not loop.last }}
    {%- endfor %}
)
  {%- endif %}
  {{- weir_comment_clause() }}
  {{- weir_properties_clause(config.get('tblproperties')) }}
as
{{ sql }}
{%- endmacro %}

{# A temporary relation is a view of the session, and has no schema. #}
{% macro weir__make_temp_relation(base_relation, suffix) %}
  {{ return(api.Relation.create(identifier=base_relation.identifier ~ suffix, type='view')) }}
{% endmacro %}

{% macro weir__drop_table(relation) -%}
  drop table if exists {{ relation.render() }}
{%- endmacro %}

{% macro weir__drop_view(relation) -%}
  drop view if exists {{ relation.render() }}
{%- endmacro %}

{% macro weir__rename_relation(from_relation, to_relation) %}
  {% call statement('rename_relation') -%}
    alter {{ 'view' if from_relation.is_view else 'table' }} {{ from_relation.render() }} rename to {{ to_relation.render() }}
  {%- endcall %}
{% endmacro %}

{% macro weir__alter_column_type(relation, column_name, new_column_type) %}
  {% call statement('alter_column_type') -%}
    alter table {{ relation.render() }} alter column {{ adapter.quote(column_name) }} type {{ new_column_type }}
  {%- endcall %}
{% endmacro %}

{% macro weir__create_columns(relation, columns) %}
  {% if columns %}
    {% call statement('add_columns') -%}
      alter table {{ relation.render() }} add columns (
      {%- for column in columns %}{{ column.quoted }} {{ column.data_type }}{{ ', ' if not loop.last }}{% endfor -%}
      )
    {%- endcall %}
  {% endif %}
{% endmacro %}

{% macro weir__alter_relation_add_remove_columns(relation, add_columns, remove_columns) %}
  {% do create_columns(relation, add_columns) %}
  {% if remove_columns %}
    {% call statement('drop_columns') -%}
      alter table {{ relation.render() }} drop columns ({{ remove_columns | map(attribute='quoted') | join(', ') }})
    {%- endcall %}
  {% endif %}
{% endmacro %}

{% macro weir__can_clone_table() %}
  {{ return(true) }}
{% endmacro %}

{% macro weir__create_or_replace_clone(this_relation, defer_relation) -%}
  create or replace table {{ this_relation.render() }} shallow clone {{ defer_relation.render() }}
{%- endmacro %}

{% macro weir__scalar_function_sql(target_relation) -%}
create or replace function {{ target_relation.render() }} (
  {%- for argument in model.arguments -%}
    {{ argument.name }} {{ argument.data_type }}
    {%- if argument.get('default_value') is not none %} default {{ argument.default_value }}{% endif -%}
    {{ ', ' if not loop.last }}
  {%- endfor -%}
)
returns {{ model.returns.data_type }}
  {{- weir_comment_clause() }}
return
{{ model.compiled_code }}
{%- endmacro %}

{# The adapter has warned that this config has no effect. #}
{% macro weir__apply_grants(relation, grant_config, should_revoke) %}
{% endmacro %}

{% macro weir__get_columns_in_relation(relation) %}
  {{ return(adapter.get_columns_in_relation(relation)) }}
{% endmacro %}

{% macro weir__list_schemas(database) %}
  {{ return(adapter.list_schemas(database) | batch(1) | list) }}
{% endmacro %}
