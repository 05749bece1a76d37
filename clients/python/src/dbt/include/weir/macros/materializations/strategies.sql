{# The statement of each incremental strategy. Columns always match by name. #}

{% macro weir_all_of(conditions) %}
  {{ return('(' ~ conditions | join(') and (') ~ ')') }}
{% endmacro %}

{# The model's columns that the table has. #}
{% macro weir_shared_columns(arguments) %}
  {% set offered = adapter.get_columns_in_relation(arguments.temp_relation) %}
  {% set extra = diff_columns(offered, adapter.get_columns_in_relation(arguments.target_relation)) %}
  {{ return(offered | reject('in', extra) | map(attribute='quoted') | list) }}
{% endmacro %}

{% macro weir_insert(verb, arguments, replaced=[]) -%}
  {%- set columns = weir_shared_columns(arguments) | join(', ') -%}
insert {{ verb }} {{ arguments.target_relation }} ({{ columns }})
  {%- if replaced %}
replace where {{ weir_all_of(replaced) }}
  {%- endif %}
select {{ columns }} from {{ arguments.temp_relation }}
{%- endmacro %}

{#
  Replaces the table's rows that share `keys` with a row of the model, in one commit and one run of the model.
  Each key enters the MERGE once more, as a row that only deletes.
#}
{% macro weir_replace_on(arguments, keys, filters=[]) -%}
  {%- set columns = weir_shared_columns(arguments) -%}
merge into {{ arguments.target_relation }} as DBT_INTERNAL_DEST
using (
  select * from (
    select *, row_number() over (partition by {{ weir_quoted(keys) }} order by 1) as dbt_position
    from {{ arguments.temp_relation }}
    {%- if filters %}
    where {{ weir_all_of(filters) }}
    {%- endif %}
  ) as numbered
  lateral view explode(if(dbt_position = 1, array(false, true), array(false))) roles as dbt_deletes
) as DBT_INTERNAL_SOURCE
on DBT_INTERNAL_SOURCE.dbt_deletes
  {%- for key in keys %}
  and DBT_INTERNAL_SOURCE.{{ adapter.quote(key) }} <=> DBT_INTERNAL_DEST.{{ adapter.quote(key) }}
  {%- endfor %}
when matched then delete
when not matched and not DBT_INTERNAL_SOURCE.dbt_deletes
  then insert ({{ columns | join(', ') }}) values (DBT_INTERNAL_SOURCE.{{ columns | join(', DBT_INTERNAL_SOURCE.') }})
{%- endmacro %}

{% macro weir__get_incremental_default_sql(arguments) %}
  {{ return(get_incremental_merge_sql(arguments)) }}
{% endmacro %}

{% macro weir__get_incremental_append_sql(arguments) %}
  {{ return(weir_insert('into', arguments)) }}
{% endmacro %}

{% macro get_incremental_replace_where_sql(arguments) %}
  {{ return(weir_insert('into', arguments, weir_as_list(arguments.incremental_predicates))) }}
{% endmacro %}

{% macro weir__get_incremental_microbatch_sql(arguments) %}
  {% set time = 'cast(' ~ config.require('event_time') ~ ' as timestamp)' %}
  {% set window = [
    time ~ " >= timestamp '" ~ model.batch.event_time_start ~ "'",
    time ~ " < timestamp '" ~ model.batch.event_time_end ~ "'",
  ] %}
  {{ return(weir_insert('into', arguments, weir_as_list(arguments.incremental_predicates) + window)) }}
{% endmacro %}

{% macro weir__get_incremental_delete_insert_sql(arguments) %}
  {% if not arguments.unique_key %}
    {% do exceptions.raise_compiler_error('The strategy delete+insert needs a unique_key') %}
  {% endif %}
  {{ return(weir_replace_on(arguments, weir_as_list(arguments.unique_key), weir_as_list(arguments.incremental_predicates))) }}
{% endmacro %}

{% macro weir__get_incremental_insert_overwrite_sql(arguments) %}
  {% set keys = weir_columns_of('partition_by') + weir_columns_of('liquid_clustered_by') %}
  {% if not keys %}
    {{ return(weir_insert('overwrite', arguments)) }}
  {% endif %}
  {# The table may be older than the config. Overwriting its partitions would then delete other rows. #}
  {% if weir_plain(keys) | sort != weir_plain(adapter.table_detail(arguments.target_relation).partition_columns) | sort %}
    {{ return(weir_replace_on(arguments, keys)) }}
  {% endif %}
  {# If the write fails, the setting ends with the model's session. #}
  {% set setting = 'set spark.sql.sources.partitionOverwriteMode' %}
  {{ return([
    setting ~ ' = dynamic',
    weir_insert('overwrite', arguments),
    setting ~ ' = ' ~ run_query(setting).rows[0][1],
  ]) }}
{% endmacro %}

{% macro weir__get_merge_sql(target, source, unique_key, dest_columns, incremental_predicates) -%}
  {%- set old = config.get('target_alias') or 'DBT_INTERNAL_DEST' -%}
  {%- set new = config.get('source_alias') or 'DBT_INTERNAL_SOURCE' -%}
  {%- set conditions = weir_as_list(incremental_predicates) -%}
  {%- for key in weir_as_list(unique_key) -%}
    {%- do conditions.append(new ~ '.' ~ adapter.quote(key) ~ ' <=> ' ~ old ~ '.' ~ adapter.quote(key)) -%}
  {%- else -%}
    {%- do conditions.append('false') -%}
  {%- endfor -%}

  {#- An empty list stands for `*`. Where the schema may change, the table can have columns that the model lacks. -#}
  {%- set inserted = [] -%}
  {%- if incremental_validate_on_schema_change(config.get('on_schema_change')) != 'ignore' -%}
    {%- set inserted = dest_columns | map(attribute='quoted') | list -%}
  {%- endif -%}
  {%- set chosen, excluded = weir_as_list(config.get('merge_update_columns')), weir_as_list(config.get('merge_exclude_columns')) -%}
  {%- set updated = get_merge_update_columns(chosen, excluded, dest_columns) if chosen or excluded else inserted -%}

  {%- set leftover = (config.get('not_matched_by_source_action') or '') | trim -%}
  {%- if leftover and not modules.re.match('(?i)delete$|update\\s', leftover) -%}
    {%- do exceptions.raise_compiler_error("not_matched_by_source_action must be 'delete' or 'update set ..', not '" ~ leftover ~ "'") -%}
  {%- endif -%}

merge {{ 'with schema evolution ' if weir_is_on(config.get('merge_with_schema_evolution')) }}into {{ target }} as {{ old }}
using {{ source }} as {{ new }}
on {{ weir_all_of(conditions) }}
  {%- if not weir_is_on(config.get('skip_matched_step')) and (updated or not excluded) %}
when matched{{ weir_merge_condition('matched_condition') }} then update set
    {%- for name in updated %} {{ adapter.quote(name) }} = {{ new }}.{{ adapter.quote(name) }}{{ ',' if not loop.last }}
    {%- else %} *
    {%- endfor %}
  {%- endif %}
  {%- if not weir_is_on(config.get('skip_not_matched_step')) %}
when not matched{{ weir_merge_condition('not_matched_condition') }} then insert
    {%- if inserted %} ({{ inserted | join(', ') }}) values ({{ new }}.{{ inserted | join(', ' ~ new ~ '.') }})
    {%- else %} *
    {%- endif %}
  {%- endif %}
  {%- if leftover %}
when not matched by source{{ weir_merge_condition('not_matched_by_source_condition') }} then {{ leftover }}
  {%- endif %}
{%- endmacro %}

{% macro weir_merge_condition(name) -%}
  {%- if config.get(name) %} and ({{ config.get(name) }}){% endif -%}
{%- endmacro %}
