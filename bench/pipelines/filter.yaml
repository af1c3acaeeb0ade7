name: filter
steps:
  lines: {read: {path: "${INPUT}"}}
  kept: {from: lines, filter: {where: "l_shipdate >= date '1995-01-01' and l_quantity < 25"}}
  out: {from: kept, write: {table: "${TABLE}", compression: snappy}}
