defaultProject: acme-dev
defaultLocation: asia-northeast1
defaultDataset: shop
