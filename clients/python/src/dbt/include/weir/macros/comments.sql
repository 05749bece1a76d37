{# Store descriptions as comments. Each change is a commit, so a comment that is there is left alone. #}

{% macro weir_column_comments(columns) %}
  {% set comments = {} %}
  {% for name, column in columns.items() %}
    {% do comments.update({name | lower: column.description}) %}
  {% endfor %}
  {{ return(comments) }}
{% endmacro %}

{# A view or a function gets its comments when it is made. #}
{% macro weir__persist_docs(relation, model, for_relation, for_columns) %}
  {% set for_relation = for_relation and config.persist_relation_docs() %}
  {% set for_columns = for_columns and config.persist_column_docs() %}
  {% if relation.type not in ['view', 'function'] and (for_relation or for_columns) %}
    {% set stored = adapter.describe(relation) %}
    {% if for_relation and model.description and model.description != stored.comment %}
      {% do run_query('comment on table ' ~ relation ~ ' is ' ~ adapter.quote_string(model.description)) %}
    {% endif %}
    {% if for_columns %}
      {% set names = stored.columns | map(attribute='name') | list %}
      {% set comments = weir_column_comments(validate_doc_columns(relation, model.columns, names)) %}
      {% for column in stored.columns %}
        {% set comment = comments.get(column.name | lower) %}
        {% if comment and comment != column.comment %}
          {% call statement('comment_column') -%}
            alter table {{ relation }} alter column {{ adapter.quote(column.name) }} comment {{ adapter.quote_string(comment) }}
          {%- endcall %}
        {% endif %}
      {% endfor %}
    {% endif %}
  {% endif %}
{% endmacro %}
