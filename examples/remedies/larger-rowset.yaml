# A run configuration whose hops hold all the rows of split-lookup.yaml and split-join.yaml.
rowset_size: 25000
deadlock_mitigation: false
