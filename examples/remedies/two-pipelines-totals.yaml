steps:
  sales: {generate: {rows: "${ROWS:-10001}", columns: {shop: id % 100}}}
  totals: {from: sales, group_by: {keys: [shop], aggregate: {sales: count(*)}}}
  out: {from: totals, write: {path: "${LAKE:-lake}/totals.parquet"}}
