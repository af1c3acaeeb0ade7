name: sort
steps:
  lines: {read: {path: "${INPUT}"}}
  sorted: {from: lines, sort: {by: [l_shipdate, l_orderkey]}}
  out: {from: sorted, write: {table: "${TABLE}", compression: snappy}}
