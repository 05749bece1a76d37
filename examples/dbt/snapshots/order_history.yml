# Each state in which a build has seen an order.
snapshots:
  - name: order_history
    relation: ref('orders')
    config:
      unique_key: order_id
      strategy: timestamp
      updated_at: changed
