for (const region of shop.REGIONS) {
  publish(`sales_${region}`, { type: "view", description: `Daily sales in the ${region}.` })
    .tags(["daily"])
    .query(
      (ctx) => `SELECT order_date, orders, net_cents
FROM ${ctx.ref("daily_sales")}
WHERE region = '${region}'`
    );
}
