# The window of `t` at 2026-03-05 03:00 UTC, a Thursday. The vars give 02-01 to 02-03.
# `is` lists its kind, its column, and each of its flags that is set.

yesterday:
  sql: SELECT day, n FROM raw.x WHERE day = DATE_SUB(CURRENT_DATE(), INTERVAL 1 DAY) AND n > 0
  is: clock day closed
  span: 03-04 .. 03-05
  condition: day = DATE_SUB(DATE(TIMESTAMP '2026-03-05 03:00:00+00'), INTERVAL 1 DAY)
no end:
  sql: SELECT * FROM raw.x WHERE CURRENT_DATE - 3 < day
  is: clock day
  span: 03-03 ..
days in a zone:
  sql: SELECT x.seen AS at_ FROM `a-b.raw.x` x WHERE DATE(seen, 'Asia/Tokyo') = CURRENT_DATE('Asia/Tokyo') - 1
  is: clock at_ closed
  zone: Asia/Tokyo
  span: 03-03 15:00 .. 03-04 15:00
  condition: DATE(at_, 'Asia/Tokyo') = DATE(TIMESTAMP '2026-03-05 03:00:00+00', 'Asia/Tokyo') - 1
midnights in a zone:
  sql: |
    SELECT * FROM raw.x WHERE seen >= TIMESTAMP(CURRENT_DATE('America/New_York') - 1, 'America/New_York')
    AND seen < TIMESTAMP_TRUNC(CURRENT_TIMESTAMP(), DAY, 'America/New_York')
  is: clock seen closed
  zone: America/New_York
  span: 03-03 05:00 .. 03-04 05:00
a zone that is written by hand:
  sql: SELECT DATE(seen + INTERVAL 9 HOUR) AS day FROM raw.x WHERE DATE(seen + INTERVAL 9 HOUR) = DATE(CURRENT_TIMESTAMP() + INTERVAL 9 HOUR) - 1
  is: clock day closed
  zone: Etc/GMT-9
  span: 03-03 15:00 .. 03-04 15:00
the last hour:
  sql: SELECT n FROM raw.x WHERE seen >= TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 1 HOUR) AND NOT seen >= CURRENT_TIMESTAMP()
  is: clock closed
  span: 03-05 02:00 .. 03-05 03:00
last month:
  sql: |
    SELECT DATE_TRUNC(day, MONTH) AS month, SUM(n) n FROM raw.x
    WHERE DATE_TRUNC(day, MONTH) = DATE_TRUNC(DATE_SUB(CURRENT_DATE(), INTERVAL 1 MONTH), MONTH) GROUP BY 1
  is: clock month closed
  grain: MONTH
  span: 02-01 .. 03-01
last week:
  sql: SELECT day FROM raw.x WHERE day BETWEEN DATE_TRUNC(CURRENT_DATE(), WEEK(MONDAY)) - 7 AND LAST_DAY(CURRENT_DATE() - 7, ISOWEEK)
  is: clock day closed
  span: 02-23 .. 03-02
a difference:
  sql: SELECT day FROM raw.x WHERE DATE_DIFF(CURRENT_DATE(), day, DAY) BETWEEN 1 AND 3
  is: clock day closed
  span: 03-02 .. 03-05
a list of days:
  sql: SELECT day FROM raw.x WHERE day IN (CURRENT_DATE() - 2, CURRENT_DATE() - 1)
  is: clock day closed
  span: 03-03 .. 03-05
days that do not meet:
  sql: SELECT day FROM raw.x WHERE day = CURRENT_DATE() - 7 OR day = CURRENT_DATE() - 1
  is: clock day closed
  span: ~
a day that is joined by its name:
  sql: WITH p AS (SELECT CURRENT_DATE() - 1 AS day) SELECT id, day FROM p JOIN raw.x USING (day)
  is: clock day closed
  span: 03-04 .. 03-05
a day in a subquery of one row:
  sql: WITH p AS (SELECT CURRENT_DATE() - 1 AS d) SELECT day FROM raw.x WHERE day IN (SELECT d FROM p)
  is: clock day closed
  span: 03-04 .. 03-05
the start of a time's text:
  sql: SELECT seen FROM raw.x WHERE SUBSTR(CAST(seen AS STRING), 1, 10) = CAST(CURRENT_DATE() - 1 AS STRING)
  is: clock seen closed
  span: 03-04 .. 03-05
a time that is moved, and then both stored and compared:
  sql: SELECT * FROM (SELECT seen + INTERVAL 5 HOUR AS t FROM raw.x) WHERE t >= CURRENT_TIMESTAMP() - INTERVAL 2 HOUR
  is: clock t
  span: 03-05 01:00 ..
a column that is joined to the one that is cut:
  sql: SELECT b.day FROM raw.x a JOIN raw.y b ON a.id = b.id AND a.day = b.day WHERE a.day = CURRENT_DATE() - 1
  is: clock day closed
yesterday's data under today's date:
  sql: SELECT CURRENT_DATE() AS report_day, SUM(n) AS n FROM raw.x WHERE day = CURRENT_DATE() - 1
  is: clock report_day closed
  span: 03-05 .. 03-06
  lag: 1
other rows on each of two days:
  sql: SELECT day FROM raw.x WHERE (day = CURRENT_DATE() - 1 AND shop = 0) OR (day = CURRENT_DATE() - 2 AND shop > 0)
  is: clock day closed
  span: ~
on Mondays only:
  sql: SELECT day FROM raw.x WHERE EXTRACT(DAYOFWEEK FROM CURRENT_DATE()) = 2 AND day >= CURRENT_DATE() - 7
  is: unknown
a flag that the clock sets:
  sql: SELECT day FROM (SELECT day, IF(day = CURRENT_DATE() - 1, TRUE, FALSE) AS is_new FROM raw.x) WHERE is_new
  is: unknown
a calendar:
  sql: SELECT d AS day FROM UNNEST(GENERATE_DATE_ARRAY(CURRENT_DATE() - 2, CURRENT_DATE() - 1)) d LEFT JOIN raw.x ON x.day = d
  is: clock day closed
  span: 03-03 .. 03-05
shards:
  sql: |
    SELECT PARSE_DATE('%Y%m%d', event_date) AS day FROM `p.ga.events_*`
    WHERE _TABLE_SUFFIX BETWEEN FORMAT_DATE('%Y%m%d', CURRENT_DATE() - 3) AND FORMAT_DATE('%Y%m%d', CURRENT_DATE() - 1)
  is: clock day closed
  span: 03-02 .. 03-05
microseconds:
  sql: SELECT TIMESTAMP_MICROS(t) AS seen FROM raw.x WHERE t >= UNIX_MICROS(TIMESTAMP(CURRENT_DATE() - 1)) AND t < UNIX_MICROS(TIMESTAMP(CURRENT_DATE()))
  is: clock seen closed
  span: 03-04 .. 03-05
variables, a CTE and a temporary table:
  sql: |
    pre_operations {
      DECLARE back INT64 DEFAULT 2; DECLARE a, b DATE;
      SET (a, b) = (CURRENT_DATE() - back, CURRENT_DATE());
      CREATE TEMP TABLE fresh AS SELECT * FROM raw.x WHERE DATE(seen) >= a;
      DELETE FROM ${self()} WHERE day >= a AND day < b
    }
    WITH w AS (SELECT DATE(seen) AS d, n FROM fresh) SELECT d AS day, SUM(n) AS n FROM w WHERE d < b GROUP BY ALL
  is: clock day closed
  span: 03-03 .. 03-05
  clears: true
a delete of only some of the window's rows:
  sql: |
    pre_operations { DELETE ${self()} WHERE day = CURRENT_DATE() - 1 AND shop = 1 }
    SELECT * FROM raw.x WHERE day = CURRENT_DATE() - 1
  is: clock day closed
  clears: false
a delete of old rows:
  sql: SELECT * FROM raw.x WHERE day = CURRENT_DATE() - 1 post_operations { DELETE ${self()} WHERE day < CURRENT_DATE() - 90 }
  is: clock day closed
  clears: false
one date for the whole run:
  sql: SELECT CURRENT_DATE() - 1 AS day, COUNT(*) AS n FROM raw.x WHERE DATE(seen) BETWEEN CURRENT_DATE() - 30 AND CURRENT_DATE() - 1
  is: clock day closed
  span: 03-04 .. 03-05
a row of subqueries:
  sql: SELECT CURRENT_DATE() - 1 AS day, (SELECT COUNT(*) FROM raw.x WHERE d = CURRENT_DATE() - 1) AS n
  is: clock day closed
  span: 03-04 .. 03-05
a date of loading beside the data's:
  sql: SELECT day, CURRENT_DATE() AS load_date FROM raw.x WHERE day = CURRENT_DATE() - 1
  is: clock day closed
  span: 03-04 .. 03-05
totals over several days:
  config: 'uniqueKey: ["id"]'
  sql: SELECT id, MAX(day) AS last_day FROM raw.x WHERE day = CURRENT_DATE() - 1 GROUP BY id
  is: clock last_day closed aggregates
every row of the keys that changed:
  sql: SELECT id, day FROM raw.x WHERE id IN (SELECT id FROM raw.x WHERE day = CURRENT_DATE() - 1)
  is: clock closed whole_groups
a union of two sources:
  sql: SELECT day FROM raw.x WHERE day = CURRENT_DATE() - 1 UNION ALL SELECT DATE(seen) FROM raw.y WHERE DATE(seen) = CURRENT_DATE() - 1
  is: clock day closed
  span: 03-04 .. 03-05
a union with one arm that is not cut:
  sql: SELECT day FROM raw.x WHERE day = CURRENT_DATE() - 1 UNION ALL SELECT day FROM raw.y
  is: unknown
a filter that is no range:
  sql: SELECT * FROM raw.x WHERE EXTRACT(DAY FROM day) = EXTRACT(DAY FROM CURRENT_DATE())
  is: unknown
the newest day of a source:
  sql: SELECT * FROM raw.x WHERE day = (SELECT MAX(day) FROM raw.x)
  is: unknown
a lookup that is cut by the clock:
  config: 'uniqueKey: ["id"]'
  sql: SELECT x.id, r.rate FROM raw.x LEFT JOIN (SELECT * FROM raw.rates WHERE day = CURRENT_DATE()) r USING (currency)
  is: none
a fixed date and a threshold:
  sql: SELECT * FROM raw.x WHERE day >= '2020-01-01' AND n > (SELECT AVG(n) FROM raw.x) AND code > 2024
  is: none
JavaScript's date:
  sql: SELECT * FROM raw.x WHERE day = '${new Date(Date.now() - 864e5).toISOString().slice(0, 10)}'
  is: clock day closed javascript
  span: 03-04 .. 03-05
a shard that JavaScript names:
  sql: SELECT event_date FROM `p.ga.events_${new Date(Date.now() - 864e5).toISOString().slice(0, 10).replaceAll("-", "")}`
  is: clock event_date closed javascript
  span: 03-04 .. 03-05
vars:
  sql: SELECT * FROM raw.x WHERE day BETWEEN '${dataform.projectConfig.vars.start_date}' AND DATE("${dataform.projectConfig.vars.end_date}")
  is: vars day closed
  span: 02-01 .. 02-04
a var that only gives the first day:
  sql: SELECT * FROM raw.x WHERE day >= '${dataform.projectConfig.vars.start_date}' AND day = CURRENT_DATE() - 1
  is: clock day closed
  span: 03-04 .. 03-05
whole months that the vars touch:
  sql: |
    SELECT DATE_TRUNC(day, MONTH) AS month, SUM(n) n FROM raw.x WHERE DATE_TRUNC(day, MONTH) IN
    (SELECT DATE_TRUNC(day, MONTH) FROM raw.x WHERE day = '${dataform.projectConfig.vars.end_date}') GROUP BY month
  is: vars month closed whole_groups
  grain: MONTH
a staging table:
  with:
    a: 'config { type: "table" } SELECT * FROM raw.x WHERE DATE(seen) = CURRENT_DATE() - 1'
    b: 'config { type: "view" } SELECT seen AS at_, n FROM ${ref("a")}'
    c: 'config { type: "table" } SELECT 1 AS rate'
  sql: SELECT DATE(at_) AS day, SUM(n * rate) n FROM ${ref("b")}, ${ref("c")} GROUP BY day
  is: clock day closed inherited
  span: 03-04 .. 03-05
  parents: [a, b]
a view's clock is the real one:
  with: { a: 'config { type: "view" } SELECT * FROM raw.x WHERE day = CURRENT_DATE() - 1' }
  sql: SELECT * FROM ${ref("a")}
  is: clock day closed inherited real_time
  parents: [a]
an incremental parent hands nothing on:
  with: { a: 'config { type: "incremental" } SELECT * FROM raw.x WHERE day = CURRENT_DATE() - 1' }
  sql: SELECT * FROM ${ref("a")}
  is: none
a table of parameters:
  with: { a: 'config { type: "table" } SELECT CURRENT_DATE() - 2 AS lo, CURRENT_DATE() - 1 AS hi' }
  sql: SELECT x.* FROM raw.x CROSS JOIN ${ref("a")} WHERE x.day >= lo AND x.day <= (SELECT hi FROM ${ref("a")})
  is: clock day closed
  span: 03-03 .. 03-05
  parents: [a]
an operation:
  config: 'type: "operations"'
  sql: |
    DELETE FROM d.kept WHERE day = CURRENT_DATE() - 1;
    INSERT INTO d.kept (day, n) SELECT d, n FROM raw.x WHERE d = CURRENT_DATE() - 1
  is: clock day closed
  span: 03-04 .. 03-05
  clears: true

a watermark:
  sql: SELECT * FROM raw.x WHERE seen > (SELECT MAX(seen) FROM ${self()})
  is: watermark seen
  margin: 0
  span: ..
  condition: seen > (SELECT MAX(seen) FROM `demo-project.d.t`)
with a default and a margin:
  sql: |
    pre_operations {
      DECLARE since DEFAULT (SELECT IFNULL(DATE_SUB(MAX(day), INTERVAL 3 DAY), '2020-01-01') FROM ${self()});
      DELETE FROM ${self()} WHERE day >= since
    }
    SELECT DATE(seen) AS day FROM raw.x WHERE DATE(seen) >= since AND DATE(seen) < CURRENT_DATE()
  is: watermark day closed has_default
  margin: 72
  span: .. 03-05
  clears: true
  condition: day >= since
in a CTE that is joined:
  sql: |
    WITH w AS (SELECT MAX(seen) - INTERVAL 2 HOUR AS since FROM ${self()} WHERE seen > CURRENT_TIMESTAMP() - INTERVAL 9 DAY)
    SELECT x.* FROM w, raw.x WHERE since IS NULL OR x.seen > since
  is: watermark seen has_default
  margin: 2
set in a branch:
  sql: |
    pre_operations { DECLARE since DATE DEFAULT '2020-01-01'; IF TRUE THEN SET since = (SELECT day FROM ${self()} ORDER BY day DESC LIMIT 1); END IF }
    SELECT * FROM raw.x WHERE day > since
  is: watermark day has_default
for each key:
  sql: |
    SELECT x.* FROM raw.x LEFT JOIN (SELECT shop, MAX(day) AS newest FROM ${self()} GROUP BY shop) USING (shop)
    WHERE x.day > IFNULL(newest, '2020-01-01')
  is: watermark day has_default
from the table's partitions:
  config: 'bigquery: { partitionBy: "day" }'
  sql: |
    SELECT * FROM raw.x WHERE day > (SELECT MAX(PARSE_DATE('%Y%m%d', partition_id))
    FROM d.INFORMATION_SCHEMA.PARTITIONS WHERE table_name = 't')
  is: watermark day
on a date as text:
  sql: SELECT * FROM (SELECT FORMAT_DATE('%Y%m%d', day) AS day FROM raw.x) WHERE day > (SELECT MAX(day) FROM ${self()})
  is: watermark day
in HAVING, under the name of an alias:
  sql: SELECT DATE(seen) AS day, COUNT(*) AS n FROM raw.x GROUP BY 1 HAVING day > (SELECT MAX(day) FROM ${self()})
  is: watermark day
on a number:
  sql: SELECT id, CURRENT_TIMESTAMP() AS loaded_at FROM raw.x WHERE id > (SELECT MAX(id) FROM ${self()})
  is: watermark id undated
on a stamp:
  sql: SELECT n, CURRENT_TIMESTAMP() AS loaded_at FROM raw.x WHERE seen > (SELECT MAX(loaded_at) FROM ${self()})
  is: watermark on_stamp
on either of two columns:
  sql: SELECT * FROM raw.x WHERE made > (SELECT MAX(made) FROM ${self()}) OR changed > (SELECT MAX(made) FROM ${self()})
  is: watermark whole_groups
in the staging table:
  with: { a: 'config { type: "table" } SELECT * FROM raw.x WHERE day > (SELECT MAX(day) FROM ${resolve("t")})' }
  sql: SELECT * FROM ${ref("a")}
  is: watermark day inherited
  parents: [a]

a snapshot:
  sql: SELECT CURRENT_DATE() AS day, * FROM raw.stock
  is: none
  snapshot: day
under a time, in JavaScript:
  sql: SELECT TIMESTAMP '${new Date().toISOString()}' AS taken_at, * FROM raw.stock
  is: none
  snapshot: taken_at
with a filter that has no end:
  sql: SELECT CURRENT_DATE() AS day, * FROM raw.plans WHERE ends_on >= CURRENT_DATE()
  is: clock ends_on
  snapshot: day
guarded against a second run:
  sql: SELECT CURRENT_DATE() AS day, n FROM raw.stock WHERE CURRENT_DATE() NOT IN (SELECT day FROM ${self()})
  is: none
  snapshot: day
through a staging table:
  config: 'uniqueKey: ["day", "sku"]'
  with: { a: 'config { type: "table" } SELECT CURRENT_DATE() AS day, sku FROM raw.stock' }
  sql: SELECT * FROM ${ref("a")}
  is: none
  snapshot: day
  parents: [a]
under a key that is made from the date:
  config: 'uniqueKey: ["k"]'
  sql: SELECT TO_HEX(MD5(CONCAT(sku, FORMAT_DATE('%Y%m%d', CURRENT_DATE())))) AS k, CURRENT_DATE() AS day FROM raw.stock
  is: none
  snapshot: day
all up to today can be loaded later, and is history all the same:
  sql: SELECT CURRENT_DATE() AS day, sku FROM raw.stock WHERE made <= CURRENT_DATE()
  is: clock day closed
  history: true
by an operation:
  config: 'type: "operations"'
  sql: INSERT d.history (day, n) SELECT CURRENT_DATE(), n FROM raw.stock
  is: none
  snapshot: day
a merge that overwrites the date is none:
  config: 'uniqueKey: ["sku"]'
  sql: SELECT CURRENT_DATE() AS day, * FROM raw.stock
  is: none
new rows with a time of loading are none:
  sql: SELECT id, CURRENT_TIMESTAMP() AS loaded_at FROM raw.x WHERE id NOT IN (SELECT id FROM ${self()})
  is: none
recent rows with a date of loading are none:
  sql: SELECT day, CURRENT_DATE() AS load_date FROM raw.x WHERE day >= CURRENT_DATE() - 1
  is: clock day
