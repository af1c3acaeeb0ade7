name: lookup
steps:
  lines: {read: {path: "${INPUT}"}}
  parts: {read: {path: "${LOOKUP}"}}
  prices: {from: parts, select: {columns: [p_partkey, p_brand, p_retailprice]}}
  priced: {from: lines, stream_lookup: {lookup: prices, on: [l_partkey = p_partkey]}}
  out: {from: priced, write: {table: "${TABLE}", compression: snappy}}
