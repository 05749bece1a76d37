# Reaches `weir serve` on this machine.
shop:
  target: local
  outputs:
    local:
      type: weir
      host: 127.0.0.1
      port: "{{ env_var('WEIR_PORT', '50051') | int }}"
      schema: shop
      threads: 4
