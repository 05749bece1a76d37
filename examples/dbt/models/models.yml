# Descriptions and data tests.
models:
  - name: orders
    description: One row for each order
    columns:
      - name: order_id
        data_tests: [unique, not_null]
      - name: customer_id
        data_tests:
          - relationships:
              arguments: {to: ref('raw_customers'), field: customer_id}
      - name: status
        description: As of the order's last change
        data_tests:
          - accepted_values:
              arguments: {values: [placed, shipped, cancelled]}
