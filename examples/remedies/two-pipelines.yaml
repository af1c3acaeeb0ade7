# split-lookup.yaml as two pipelines. The first writes the totals, and the second looks them up.
actions:
  totals: {pipeline: {file: two-pipelines-totals.yaml}}
  join: {after: totals, pipeline: {file: two-pipelines-join.yaml, set: {TOTALS: "${totals.files}"}}}
