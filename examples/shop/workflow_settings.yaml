defaultProject: shop-dev
defaultLocation: US
defaultDataset: shop
defaultAssertionDataset: checks
dataformCoreVersion: 3.0.62
vars:
  # The days that the incremental tables recompute, both inclusive. Empty leaves that end open.
  start_date: ""
  end_date: ""
  # Where the finance tables go. Empty keeps them in the default project.
  finance_project: ""
