# split-join.yaml with a sort on both sides: each takes in every row before the join gets any.
steps:
  sales: {generate: {rows: "${ROWS:-20003}"}}
  marked: {from: sales, add_constants: {columns: {checked: true}}}
  left: {from: sales, sort: {by: [id]}}
  right: {from: marked, sort: {by: [id]}}
  joined: {from: [left, right], merge_join: {on: [id]}}
  out: {from: joined, write: {table: "${LAKE:-lake}/split_join"}}
