workflows:
  nightly:
    schedule: "0 3 * * *"
    time_zone: Europe/Amsterdam
    tags: [daily]
    include_deps: true
    with_assertions: true
  orders:
    when: [raw.orders, "gs://shop-landing/orders/*"]
    tags: [orders]
    with_assertions: true

environments:
  prod:
    project: shop-prod
    cloud: { project: shop-ops, region: us-central1, name: shop }
