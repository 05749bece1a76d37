-- A partition for each day. A later build replaces the days whose orders have changed.
{{ config(materialized='incremental', incremental_strategy='insert_overwrite', partition_by='placed') }}

select placed, count(*) as orders, sum(amount) as amount, max(changed) as last_change
from {{ ref('orders') }}
group by placed
{% if is_incremental() %}
having max(changed) >= (select max(last_change) from {{ this }})
{% endif %}
