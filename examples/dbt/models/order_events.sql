-- Each change to an order that has arrived by today.
select * from {{ ref('raw_orders') }}
where changed <= date '{{ var("today") }}'
