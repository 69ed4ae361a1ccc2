workflows:
  everything:
  orders:
    schedule:
    when: raw.orders
    when_all:
environments:
  prod:
    cloud: { project: acme-ops, region: us-central1, name: old }
