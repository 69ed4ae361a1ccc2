declare({ schema: "raw", name: "customers", description: "One row per customer account." });
declare({ schema: "raw", name: "products", description: "The catalogue, with list prices." });
declare({ schema: "raw", name: "refunds", description: "Refunds from the payment provider." });
