{# dbt's cross-database macros, where its defaults are not Spark's SQL. #}

{% macro weir__current_timestamp() -%}
  current_timestamp()
{%- endmacro %}

{% macro weir__date(year, month, day) -%}
  date '{{ modules.datetime.date(year, month, day).isoformat() }}'
{%- endmacro %}

{% macro weir__dateadd(datepart, interval, from_date_or_timestamp) -%}
  timestampadd({{ datepart }}, {{ interval }}, {{ from_date_or_timestamp }})
{%- endmacro %}

{# Counts the boundaries between the two. A week starts on Monday. #}
{% macro weir__datediff(first_date, second_date, datepart) -%}
  timestampdiff({{ datepart }}, date_trunc('{{ datepart }}', {{ first_date }}), date_trunc('{{ datepart }}', {{ second_date }}))
{%- endmacro %}

{% macro weir__concat(fields) -%}
  concat({{ fields | join(', ') }})
{%- endmacro %}

{% macro weir__escape_single_quotes(expression) -%}
  {{ expression | replace("'", "\\'") }}
{%- endmacro %}

{% macro weir__split_part(string_text, delimiter_text, part_number) -%}
  {#- As in dbt-databricks, a part beyond the last is null. -#}
  {%- set parts = "split(" ~ string_text ~ ", concat('\\\\Q', " ~ delimiter_text ~ ", '\\\\E'))" -%}
  try_element_at({{ parts }}, {{ part_number }})
{%- endmacro %}

{% macro weir__listagg(measure, delimiter_text, order_by_clause, limit_num) -%}
  {%- set values = 'array_agg(' ~ measure ~ ' ' ~ (order_by_clause or '') ~ ')' -%}
  {%- if limit_num %}{% set values = 'slice(' ~ values ~ ', 1, ' ~ limit_num ~ ')' %}{% endif -%}
  array_join({{ values }}, {{ delimiter_text }})
{%- endmacro %}

{% macro weir__array_construct(inputs, data_type) -%}
  {%- if inputs -%}
    array({{ inputs | join(', ') }})
  {%- else -%}
    cast(array() as array<{{ data_type }}>)
  {%- endif -%}
{%- endmacro %}

{% macro weir__array_concat(array_1, array_2) -%}
  concat({{ array_1 }}, {{ array_2 }})
{%- endmacro %}

{# A unit test's fixture gives a nested value as the text of an expression, which arrives here as a literal. #}
{% macro weir__safe_cast(field, type) -%}
  {%- if field is string and field.startswith("'") and modules.re.match('(?i) *(array|map|struct) *<', type) -%}
    {%- set field = field[1:-1] | replace("\\'", "'") -%}
  {%- endif -%}
  cast({{ field }} as {{ type }})
{%- endmacro %}
