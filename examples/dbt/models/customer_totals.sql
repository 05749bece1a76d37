-- What each customer has ordered, made anew by every build.
{{ config(materialized='table') }}

select name, sum(amount) as amount
from {{ ref('orders') }} join {{ ref('raw_customers') }} using (customer_id)
group by name
