-- The days and the customers account for the same money.
select * from (
  select
    (select sum(amount) from {{ ref('daily_takings') }}) as by_day,
    (select sum(amount) from {{ ref('customer_totals') }}) as by_customer
)
where by_day is distinct from by_customer
