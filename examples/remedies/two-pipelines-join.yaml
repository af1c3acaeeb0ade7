steps:
  sales: {generate: {rows: "${ROWS:-10001}", columns: {shop: id % 100}}}
  totals: {read: {path: "${TOTALS}"}}
  joined: {from: sales, stream_lookup: {lookup: totals, on: [shop]}}
  out: {from: joined, write: {table: "${LAKE:-lake}/split_lookup"}}
