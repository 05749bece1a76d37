-- The newest state of each order. A later build merges only the new changes.
{{ config(materialized='incremental', unique_key='order_id', liquid_clustered_by='order_id') }}

select * from {{ ref('order_events') }}
{% if is_incremental() %}
where changed >= (select max(changed) from {{ this }})
{% endif %}
qualify row_number() over (partition by order_id order by changed desc) = 1
